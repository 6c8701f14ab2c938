"""System calls of the `file` source that are too slow or missing in Python."""
