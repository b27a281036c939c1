"""A large scene as zones, in one process or on Ray."""

from enliven._cluster.cluster import Cluster
from enliven._cluster.events import ClusterEvent
from enliven._errors import ClusterError

__all__ = ["Cluster", "ClusterError", "ClusterEvent"]
