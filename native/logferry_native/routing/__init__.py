"""Splits a batch by destination."""
