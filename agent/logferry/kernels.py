"""The native kernels behind the built-in components, for any plugin to use."""

from logferry_native.combine import number_turns
from logferry_native.json_parser import parse_json
from logferry_native.kv import KvParser
from logferry_native.kv_edit import Editor
from logferry_native.kv_pattern import separators_of
from logferry_native.kv_tokens import Tokenizer
from logferry_native.lines import Framer
from logferry_native.mask import Mask
from logferry_native.progress import Join, JoinKind, Progress
from logferry_native.regex import Regex
from logferry_native.separators import CharSet, Separator
from logferry_native.sweep import Sweep

__all__ = [
    "CharSet",
    "Editor",
    "Framer",
    "Join",
    "JoinKind",
    "KvParser",
    "Mask",
    "Progress",
    "Regex",
    "Separator",
    "Sweep",
    "Tokenizer",
    "number_turns",
    "parse_json",
    "separators_of",
]
