"""The memory graph: its store, queries, gossip, saves and judges."""
