"""A server in front of a cluster. Most requests go on to a zone, which has the ordinary routes."""
