"""Tools for testing a plugin: a harness that runs it in the real host, and a test suite for any sink."""

from logferry.config import ConfigError
from logferry.testing.conformance import FarEnd, SinkConformance
from logferry.testing.harness import Harness, Transformed, wait_until

__all__ = ["ConfigError", "FarEnd", "Harness", "SinkConformance", "Transformed", "wait_until"]
