"""The hash functions: native wherever their C libraries can be reached, and else in Python."""

import hashlib
from collections.abc import Sequence
from functools import partial

import xxhash

from logferry_native.spl.functions.hashes import FUNCTIONS
from logferry_native.spl.nodes import ExprNode, PythonCall


def hash_node(name: str, arguments: Sequence[ExprNode]) -> ExprNode:
    if name in FUNCTIONS:
        return FUNCTIONS[name](*arguments)
    make = xxhash.xxh64 if name == "xxhash64" else partial(getattr(hashlib, name), usedforsecurity=False)
    return PythonCall(name, lambda data: make(data).digest(), arguments, "y")
