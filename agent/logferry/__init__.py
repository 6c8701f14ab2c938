"""logferry's plugin API. docs/plugins.md is its guide."""

from logferry import kernels
from logferry.api.components import MAIN, Component, Event, Link, Sink, Source, Transform
from logferry.api.context import Context, Feed
from logferry.api.errors import Fatal, NotFound, Reject, RequestFailed, Retry, TooLarge
from logferry.api.hooks import hookimpl
from logferry.api.kv_sink import KvSink
from logferry.api.language import Dialect, Expression, Program
from logferry.api.option_types import Address, Duration, Size
from logferry.api.options import Option, Options, Problem
from logferry.api.plan import Plan
from logferry.api.routing import Destination, Routed, Shards, Template
from logferry.api.schema import Schema
from logferry.api.secret import Secret
from logferry.api.timestamps import format_timestamp
from logferry.api.tls import Tls
from logferry.messages.redaction import is_secret_name, redact
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat
from logferry_native.events.origin import Origin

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
    "Expression",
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
    "Program",
    "Reject",
    "RequestFailed",
    "Retry",
    "Routed",
    "Schema",
    "Secret",
    "Shards",
    "Sink",
    "Size",
    "Source",
    "Template",
    "Tls",
    "TooLarge",
    "Transform",
    "concat",
    "format_timestamp",
    "hookimpl",
    "is_secret_name",
    "kernels",
    "redact",
]
