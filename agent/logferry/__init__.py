"""logferry's plugin API. docs/plugins.md is its guide."""

from logferry import kernels
from logferry.components import MAIN, Component, Event, Link, Sink, Source, Transform
from logferry.context import Context, Feed
from logferry.errors import Fatal, NotFound, Reject, Retry, TooLarge
from logferry.hooks import hookimpl
from logferry.kv_sink import KvSink
from logferry.option_types import Address, Duration, Size
from logferry.options import Option, Options, Problem
from logferry.plan import Dialect, Plan
from logferry.routing import Destination, Routed, Shards, Template
from logferry.schema import Schema
from logferry.secret import Secret, redact
from logferry.timestamps import format_timestamp
from logferry_native.batch import Batch
from logferry_native.combine import concat
from logferry_native.origin import Origin

__all__ = [
    "MAIN",
    "Address",
    "Batch",
    "Component",
    "Context",
    "Destination",
    "Dialect",
    "Duration",
    "Event",
    "Fatal",
    "Feed",
    "KvSink",
    "Link",
    "NotFound",
    "Option",
    "Options",
    "Origin",
    "Plan",
    "Problem",
    "Reject",
    "Retry",
    "Routed",
    "Schema",
    "Secret",
    "Shards",
    "Sink",
    "Size",
    "Source",
    "Template",
    "TooLarge",
    "Transform",
    "concat",
    "format_timestamp",
    "hookimpl",
    "kernels",
    "redact",
]
