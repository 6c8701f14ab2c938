"""Cuts bytes into lines, and joins lines into events."""
