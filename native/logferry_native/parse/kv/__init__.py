"""The key=value parser."""
