"""Tools for testing a plugin: a harness that runs it in the real host, and a test suite for any sink."""

from logferry.config import ConfigError
from logferry.testing.conformance import FarEnd, SinkConformance
from logferry.testing.harness import Harness, wait_until
from logferry.testing.running_transform import RunningTransform, Transformed

__all__ = [
    "ConfigError",
    "FarEnd",
    "Harness",
    "RunningTransform",
    "SinkConformance",
    "Transformed",
    "wait_until",
]
