"""What the providers behind an HTTP API have in common."""
