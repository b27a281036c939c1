"""One zone: the server's engine, with its journal in the coordinator's hands."""
