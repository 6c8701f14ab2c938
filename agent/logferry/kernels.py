"""The native kernels behind the built-in components. Each is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING

_HOMES = {
    "json_bodies": ["bulk_body", "hec_body"],
    "protobuf_bodies": ["otlp_body", "sls_body"],
    "routing": ["RangeRouter", "group_by"],
    "combine": ["merge", "number_turns", "turns"],
    "json_parser": ["parse_json"],
    "kv": ["KvParser"],
    "kv_edit": ["Editor"],
    "kv_pattern": ["separators_of"],
    "kv_tokens": ["Tokenizer"],
    "lines": ["Framer"],
    "lookup": ["Lookup"],
    "mask": ["Mask"],
    "packing": ["pack", "unpack"],
    "progress": ["Join", "JoinKind", "Progress"],
    "regex": ["Regex"],
    "separators": ["CharSet", "Separator"],
    "sweep": ["Sweep", "created_ns"],
    "syslog": ["FACILITIES", "SEVERITIES", "SyslogParser"],
    "table": ["Table"],
    "table_changes": ["TableState"],
    "table_rows": ["Layout"],
}

if TYPE_CHECKING:
    from logferry_native.combine import merge as merge
    from logferry_native.combine import number_turns as number_turns
    from logferry_native.combine import turns as turns
    from logferry_native.json_bodies import bulk_body as bulk_body
    from logferry_native.json_bodies import hec_body as hec_body
    from logferry_native.json_parser import parse_json as parse_json
    from logferry_native.kv import KvParser as KvParser
    from logferry_native.kv_edit import Editor as Editor
    from logferry_native.kv_pattern import separators_of as separators_of
    from logferry_native.kv_tokens import Tokenizer as Tokenizer
    from logferry_native.lines import Framer as Framer
    from logferry_native.lookup import Lookup as Lookup
    from logferry_native.mask import Mask as Mask
    from logferry_native.packing import pack as pack
    from logferry_native.packing import unpack as unpack
    from logferry_native.progress import Join as Join
    from logferry_native.progress import JoinKind as JoinKind
    from logferry_native.progress import Progress as Progress
    from logferry_native.protobuf_bodies import otlp_body as otlp_body
    from logferry_native.protobuf_bodies import sls_body as sls_body
    from logferry_native.regex import Regex as Regex
    from logferry_native.routing import RangeRouter as RangeRouter
    from logferry_native.routing import group_by as group_by
    from logferry_native.separators import CharSet as CharSet
    from logferry_native.separators import Separator as Separator
    from logferry_native.sweep import Sweep as Sweep
    from logferry_native.sweep import created_ns as created_ns
    from logferry_native.syslog import FACILITIES as FACILITIES
    from logferry_native.syslog import SEVERITIES as SEVERITIES
    from logferry_native.syslog import SyslogParser as SyslogParser
    from logferry_native.table import Table as Table
    from logferry_native.table_changes import TableState as TableState
    from logferry_native.table_rows import Layout as Layout
else:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"logferry_native.{module}"), name)
                return globals()[name]
        raise AttributeError(f"there is no kernel {name!r}")
