"""Models behind small interfaces. A module imports its SDK or runtime only when it is used."""
