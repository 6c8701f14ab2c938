import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, kernels
from support import oracles
from support.strategies import batch_of, json_values, made_of

TOKENS = [
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b",",
    b'"',
    b'"a"',
    b" ",
    b"\n",
    b"\\",
    b"\\n",
    b"\\ud83d",
    b"\\ude00",
    b"\\u0000",
]
TOKENS += [b"0", b"-", b"1.50", b"e+9", b"true", b"null", b"NaN", b"-Infinity", b".", b"\\x22"]
BYTE_ESCAPES = [rb"\x22", rb"\x5C", rb"\x00", rb"\xC3", rb"\xa9", rb"\xE2\x82", rb"\xF0\x9F\x98", rb"\x4"]
documents = st.builds(
    lambda value, ascii, indent: json.dumps(value, ensure_ascii=ascii, indent=indent).encode(),
    st.dictionaries(st.text(max_size=20), json_values, max_size=6),
    st.booleans(),
    st.sampled_from([None, 1]),
)
spliced = st.builds(
    lambda data, at, cut, extra: data[: at % len(data)] + extra + data[at % len(data) + cut :],
    documents,
    st.integers(0, 999),
    st.integers(0, 2),
    made_of(*TOKENS, max_size=2),
)
strings = made_of(
    b"\\n", b"\\ud83d", b"\\ude00", b"\\\\", b'\\"', b"\\u00e9", b"a", *BYTE_ESCAPES, max_size=6
).map(lambda inside: b'{"%s":"%s","nested":["%s"]}' % (inside, inside, inside))


@pytest.mark.parametrize("target", [None, "parsed"])
@given(st.lists(documents | spliced | strings | made_of(*TOKENS).map(b'{"a":%s}'.__mod__), max_size=8))
def test_it_agrees_with_the_oracle(target, lines):
    lines = [line for line in lines for _ in range(3)]  # Repeated keys take the fast path.
    parsed, unmatched = kernels.parse_json(batch_of(lines), "message", target, keep_source=False)
    objects = list(map(oracles.json_object, lines))
    assert unmatched.values("message") == [
        line for line, found in zip(lines, objects, strict=True) if found is None
    ]
    assert [oracles.strict_json(line) for line in parsed.to_ndjson().decode().split("\n")[:-1]] == [
        {"n": oracles.Number(number), **({target: found} if target else found)}
        for number, found in enumerate(objects)
        if found is not None
    ]


@given(documents, st.data())
def test_a_line_that_differs_a_little_from_those_before(document, data):
    at = data.draw(st.integers(0, len(document)))
    odd = (
        document[:at]
        + data.draw(made_of(*TOKENS, max_size=2))
        + document[at + data.draw(st.integers(0, 99)) :]
    )
    after_others, alone = (
        kernels.parse_json(Batch({"m": line} for line in [before, before, odd]), "m", keep_source=False)[0][
            2:
        ]
        for before in (document, b"{}")
    )
    assert after_others.to_ndjson() == alone.to_ndjson()


def test_numbers_keep_their_spelling_even_through_python():
    line = '{"a":1.10,"b":-0,"c":1E400,"d":%s,"e":[0.10,{"f":1e2}]}' % ("9" * 5000)
    parsed, _ = kernels.parse_json(Batch([{"message": line}]), "message", keep_source=False)
    assert parsed.to_ndjson() == parsed.map_events(dict).to_ndjson() == line.encode() + b"\n"


@pytest.mark.parametrize(("depth", "matches"), [(256, True), (257, False), (500_000, False)])
@pytest.mark.parametrize("target", [None, "parsed"])
def test_nesting_is_limited(depth, matches, target):
    line = '{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    parsed, unmatched = kernels.parse_json(Batch([{"message": line}]), "message", target)
    assert (len(parsed), len(unmatched)) == (matches, not matches)
    assert parsed.map_events(dict).to_ndjson() == parsed.to_ndjson()


def test_broken_keys_that_are_written_alike_are_one_key():
    parsed, _ = kernels.parse_json(batch_of([b'{"\xff":1,"\xfe":2}']), "message", keep_source=False)
    assert parsed.to_ndjson().decode() == '{"\ufffd":2,"n":0}\n'


def test_memory_is_linear_when_every_line_brings_new_keys():
    def memory(count):
        lines = [json.dumps({f"key{n}_{k}": k for k in range(8)}) for n in range(count)]
        return kernels.parse_json(batch_of(lines), "message")[0].nbytes

    assert memory(8000) < 10 * memory(1000)
