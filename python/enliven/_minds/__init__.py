"""What decides what to try."""
