"""The Python client of `enliven serve`."""
