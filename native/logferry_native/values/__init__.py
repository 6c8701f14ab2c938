"""Typed values, and the timestamps, IP addresses and patterns that parsers and expressions share."""
