"""Parsers that turn the text of an event into fields."""
