"""The native kernels behind the built-in components. Each is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING

_NAMES_BY_MODULE = {
    "encode.bulk": ["bulk_body"],
    "encode.distinct_times": ["TIMES_SIZE", "DistinctTimes"],
    "encode.loki": ["loki_stream"],
    "encode.hec": ["hec_body"],
    "encode.protobuf_bodies": ["OtlpFields", "otlp_body", "sls_body"],
    "routing.routers": ["RangeRouter", "group_by"],
    "reduce.groups": ["Groups", "add_to_groups"],
    "events.combine": ["merge"],
    "events.tags": ["event_numbers", "input_ports", "number_events", "with_input_port"],
    "parse.formats.table": ["FORMATS"],
    "parse.syslog.local_times": ["minute_near"],
    "parse.grok.compiler": ["compile_grok", "read_definitions"],
    "parse.grok.matcher": ["Grok"],
    "parse.forward": ["ForwardReader", "scan_msgpack"],
    "parse.hec": ["parse_hec"],
    "parse.otlp.records": ["parse_otlp"],
    "parse.posted": ["parse_posted"],
    "parse.table": ["TableReader"],
    "parse.json": ["parse_json"],
    "parse.merger": ["ORIGIN_FIELDS", "Merger"],
    "parse.kv.parser": ["KvParser"],
    "parse.kv.edit": ["Editor"],
    "parse.kv.pattern": ["separators_of"],
    "parse.kv.tokenizer": ["Tokenizer"],
    "framing.lines": ["Framer"],
    "lookup.transform": ["Lookup"],
    "mask.command": ["Mask"],
    "encode.resp": ["hash_commands"],
    "encode.series": ["add_to_series", "read_series"],
    "encode.spool": ["pack", "unpack"],
    "encode.syslog": ["syslog_messages"],
    "encode.syslog_style": ["SyslogStyle"],
    "framing.progress": ["Join", "JoinKind", "Progress"],
    "values.regex": ["Regex"],
    "parse.kv.separators": ["CharSet", "Separator"],
    "files.stat": ["Sweep", "created_ns"],
    "parse.syslog.parser": ["FACILITIES", "SEVERITIES", "SyslogParser"],
    "lookup.table": ["Table"],
    "lookup.changes": ["TableState"],
    "lookup.layout": ["Layout"],
    "reduce.key_table": ["KeyTable"],
    "reduce.dedupe": ["Dedupe"],
    "reduce.sample": ["sample"],
    "reduce.throttle": ["Throttle"],
    "reduce.windows": ["Windows"],
    "reduce.saving": ["SavedTables"],
}

if TYPE_CHECKING:
    from logferry_native.encode.bulk import bulk_body as bulk_body
    from logferry_native.encode.distinct_times import TIMES_SIZE as TIMES_SIZE
    from logferry_native.encode.distinct_times import DistinctTimes as DistinctTimes
    from logferry_native.encode.hec import hec_body as hec_body
    from logferry_native.encode.loki import loki_stream as loki_stream
    from logferry_native.encode.protobuf_bodies import OtlpFields as OtlpFields
    from logferry_native.encode.protobuf_bodies import otlp_body as otlp_body
    from logferry_native.encode.protobuf_bodies import sls_body as sls_body
    from logferry_native.encode.resp import hash_commands as hash_commands
    from logferry_native.encode.series import add_to_series as add_to_series
    from logferry_native.encode.series import read_series as read_series
    from logferry_native.encode.spool import pack as pack
    from logferry_native.encode.spool import unpack as unpack
    from logferry_native.encode.syslog import syslog_messages as syslog_messages
    from logferry_native.encode.syslog_style import SyslogStyle as SyslogStyle
    from logferry_native.events.combine import merge as merge
    from logferry_native.events.tags import event_numbers as event_numbers
    from logferry_native.events.tags import input_ports as input_ports
    from logferry_native.events.tags import number_events as number_events
    from logferry_native.events.tags import with_input_port as with_input_port
    from logferry_native.files.stat import Sweep as Sweep
    from logferry_native.files.stat import created_ns as created_ns
    from logferry_native.framing.lines import Framer as Framer
    from logferry_native.framing.progress import Join as Join
    from logferry_native.framing.progress import JoinKind as JoinKind
    from logferry_native.framing.progress import Progress as Progress
    from logferry_native.lookup.changes import TableState as TableState
    from logferry_native.lookup.layout import Layout as Layout
    from logferry_native.lookup.table import Table as Table
    from logferry_native.lookup.transform import Lookup as Lookup
    from logferry_native.mask.command import Mask as Mask
    from logferry_native.parse.formats.table import FORMATS as FORMATS
    from logferry_native.parse.forward import ForwardReader as ForwardReader
    from logferry_native.parse.forward import scan_msgpack as scan_msgpack
    from logferry_native.parse.grok.compiler import compile_grok as compile_grok
    from logferry_native.parse.grok.compiler import read_definitions as read_definitions
    from logferry_native.parse.grok.matcher import Grok as Grok
    from logferry_native.parse.hec import parse_hec as parse_hec
    from logferry_native.parse.json import parse_json as parse_json
    from logferry_native.parse.kv.edit import Editor as Editor
    from logferry_native.parse.kv.parser import KvParser as KvParser
    from logferry_native.parse.kv.pattern import separators_of as separators_of
    from logferry_native.parse.kv.separators import CharSet as CharSet
    from logferry_native.parse.kv.separators import Separator as Separator
    from logferry_native.parse.kv.tokenizer import Tokenizer as Tokenizer
    from logferry_native.parse.merger import ORIGIN_FIELDS as ORIGIN_FIELDS
    from logferry_native.parse.merger import Merger as Merger
    from logferry_native.parse.otlp.records import parse_otlp as parse_otlp
    from logferry_native.parse.posted import parse_posted as parse_posted
    from logferry_native.parse.syslog.local_times import minute_near as minute_near
    from logferry_native.parse.syslog.parser import FACILITIES as FACILITIES
    from logferry_native.parse.syslog.parser import SEVERITIES as SEVERITIES
    from logferry_native.parse.syslog.parser import SyslogParser as SyslogParser
    from logferry_native.parse.table import TableReader as TableReader
    from logferry_native.reduce.dedupe import Dedupe as Dedupe
    from logferry_native.reduce.groups import Groups as Groups
    from logferry_native.reduce.groups import add_to_groups as add_to_groups
    from logferry_native.reduce.key_table import KeyTable as KeyTable
    from logferry_native.reduce.sample import sample as sample
    from logferry_native.reduce.saving import SavedTables as SavedTables
    from logferry_native.reduce.throttle import Throttle as Throttle
    from logferry_native.reduce.windows import Windows as Windows
    from logferry_native.routing.routers import RangeRouter as RangeRouter
    from logferry_native.routing.routers import group_by as group_by
    from logferry_native.values.regex import Regex as Regex
else:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"logferry_native.{module}"), name)
                return globals()[name]
        raise AttributeError(f"there is no kernel {name!r}")
