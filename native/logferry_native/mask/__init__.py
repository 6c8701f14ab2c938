"""Hides secrets in events."""
