"""logferry's plugin API. docs/plugins.md is its guide."""

import importlib
from typing import TYPE_CHECKING

from logferry import kernels
from logferry.api.components import MAIN, Component, Event, Link, Sink, Source, Transform
from logferry.api.context import Context, Feed, StateMapping
from logferry.api.errors import Fatal, NotFound, Reject, RequestFailed, Retry, TooLarge
from logferry.api.hooks import hookimpl
from logferry.api.kv_sink import KvSink
from logferry.api.language import Dialect, Expression, Program
from logferry.api.object_sink import ObjectSink
from logferry.api.option_types import Address, Duration, Size
from logferry.api.options import Option, Options, Problem
from logferry.api.plan import Plan
from logferry.api.routing import Destination, Routed, Shards, Template
from logferry.api.schema import Schema
from logferry.api.secret import Secret
from logferry.api.timestamps import format_timestamp, parse_timestamp
from logferry.messages.redaction import is_secret_name, redact
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat, merge
from logferry_native.events.origin import Origin
from logferry_native.events.tags import event_numbers, number_events

# These are imported on first use, so that a start pays only for what its config needs.
_LAZY_NAMES = {
    "logferry.api.batches": ["group_by", "parse_json"],
    "logferry.api.compression": ["compress", "compressor", "decompress"],
    "logferry.api.framing": ["EncodingError", "Framing"],
    "logferry.api.framing_state": ["FramingState"],
    "logferry.api.line_source": ["LineSource"],
    "logferry.api.http.client": ["HttpClient"],
    "logferry.api.http.options": ["ConnectionOptions", "HttpOptions"],
    "logferry.api.http.response": ["HttpResponse"],
    "logferry.api.http.sink": ["HttpSink"],
    "logferry.api.http.url": ["Url"],
    "logferry.api.http_source": ["HttpSource"],
    "logferry.api.listening": ["Endpoint", "Listener", "Listeners"],
    "logferry.api.parsing": ["ParserTransform"],
    "logferry.api.polling_source": ["Page", "PollingSource"],
    "logferry.api.serving.access": ["ServerTls", "check_access"],
    "logferry.api.serving.messages": ["HttpError", "HttpReply", "HttpRequest"],
    "logferry.api.tables.dialects": ["CsvDialects"],
    "logferry.api.tls": ["Tls"],
    "logferry_native.encode.spool": ["pack", "unpack"],
    "logferry_native.lookup.cache": ["FieldCache"],
    "logferry_native.parse.syslog.parser": ["FACILITIES", "SEVERITIES"],
}

if TYPE_CHECKING:
    from logferry.api.batches import group_by, parse_json
    from logferry.api.compression import compress, compressor, decompress
    from logferry.api.framing import EncodingError, Framing
    from logferry.api.framing_state import FramingState
    from logferry.api.http.client import HttpClient
    from logferry.api.http.options import ConnectionOptions, HttpOptions
    from logferry.api.http.response import HttpResponse
    from logferry.api.http.sink import HttpSink
    from logferry.api.http.url import Url
    from logferry.api.http_source import HttpSource
    from logferry.api.line_source import LineSource
    from logferry.api.listening import Endpoint, Listener, Listeners
    from logferry.api.parsing import ParserTransform
    from logferry.api.polling_source import Page, PollingSource
    from logferry.api.serving.access import ServerTls, check_access
    from logferry.api.serving.messages import HttpError, HttpReply, HttpRequest
    from logferry.api.tables.dialects import CsvDialects
    from logferry.api.tls import Tls
    from logferry_native.encode.spool import pack, unpack
    from logferry_native.lookup.cache import FieldCache
    from logferry_native.parse.syslog.parser import FACILITIES, SEVERITIES
else:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY_NAMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'logferry' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "FACILITIES",
    "MAIN",
    "SEVERITIES",
    "Address",
    "Batch",
    "Component",
    "ConnectionOptions",
    "Context",
    "CsvDialects",
    "Destination",
    "Dialect",
    "Duration",
    "EncodingError",
    "Endpoint",
    "Event",
    "Expression",
    "Fatal",
    "Feed",
    "FieldCache",
    "Framing",
    "FramingState",
    "HttpClient",
    "HttpError",
    "HttpOptions",
    "HttpReply",
    "HttpRequest",
    "HttpResponse",
    "HttpSink",
    "HttpSource",
    "KvSink",
    "LineSource",
    "Link",
    "Listener",
    "Listeners",
    "NotFound",
    "ObjectSink",
    "Option",
    "Options",
    "Origin",
    "Page",
    "ParserTransform",
    "Plan",
    "PollingSource",
    "Problem",
    "Program",
    "Reject",
    "RequestFailed",
    "Retry",
    "Routed",
    "Schema",
    "Secret",
    "ServerTls",
    "Shards",
    "Sink",
    "Size",
    "Source",
    "StateMapping",
    "Template",
    "Tls",
    "TooLarge",
    "Transform",
    "Url",
    "check_access",
    "compress",
    "compressor",
    "concat",
    "decompress",
    "event_numbers",
    "format_timestamp",
    "group_by",
    "hookimpl",
    "is_secret_name",
    "kernels",
    "merge",
    "number_events",
    "pack",
    "parse_json",
    "parse_timestamp",
    "redact",
    "unpack",
]
