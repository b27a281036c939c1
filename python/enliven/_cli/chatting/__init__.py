"""`enliven chat`."""
