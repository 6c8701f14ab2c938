"""Stores positions, undelivered events and dead letters together, in the order they were read."""
