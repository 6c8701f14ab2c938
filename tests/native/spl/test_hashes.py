import hashlib
import importlib.util
import random
import subprocess
import sys

import pytest
import xxhash

from logferry import Batch, Origin
from logferry.api.schema import Schema
from logferry.spl.programs import compile_expression
from logferry_native.spl.functions.hashes import FUNCTIONS

HASHES = {name: getattr(hashlib, name) for name in ("md5", "sha1", "sha256", "sha512")}
HASHES["xxhash64"] = xxhash.xxh64


def values_of(text, batch, dialect="sql"):
    return compile_expression(text, dialect, Schema(), {}).assign(batch, "result").values("result")


@pytest.mark.parametrize("name", HASHES)
def test_a_hash_agrees_with_its_library(name):
    rng = random.Random(name)
    given = [rng.randbytes(size) for size in [*range(300), 5000, 100_000]]
    pairs = [
        *zip(given, given, strict=True),
        ("é", "é".encode()),
        (12, b"12"),
        (True, b"true"),
        ([1], b"[1]"),
    ]
    batch = Batch([*({"a": value} for value, _ in pairs), {}])
    digests = [HASHES[name](data).digest() for _, data in pairs]
    assert values_of(f"{name}(a)", batch) == [*digests, None]
    assert values_of(f"to_hex({name}(a))", batch) == [*(digest.hex().upper() for digest in digests), None]
    if name != "xxhash64":
        assert values_of(f"{name}(a)", batch, "spl2") == [*(digest.hex() for digest in digests), None]


def test_event_id_agrees_with_the_origins():
    rng = random.Random(0)
    origins = [
        Origin(rng.randbytes(16), rng.getrandbits(bits % 65), "log", 0, rng.getrandbits(bits % 64))
        for bits in range(1000)
    ]
    batch = Batch([{}] * len(origins), origins)
    assert values_of("event_id()", batch) == batch.event_ids() == [origin.event_id for origin in origins]


@pytest.mark.skipif(not importlib.util.find_spec("_hashlib").has_location, reason="OpenSSL may be hidden")
def test_they_are_native():
    assert FUNCTIONS.keys() == HASHES.keys()


def test_python_stands_in_for_a_library_that_is_out_of_reach():
    code = """
import importlib.util, logferry
importlib.util.find_spec = lambda name: None
from logferry.spl.programs import compile_expression
from logferry_native.spl.functions.hashes import FUNCTIONS
expression = compile_expression("to_hex(md5('a')) || length(event_id())", "sql", logferry.Schema(), {})
print(FUNCTIONS, *expression.assign(logferry.Batch([{}]), "a").values("a"))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "{} 0CC175B9C0F1B6A831C399E26977266132\n"
