"""A line whose keys the key tree predicts takes the fast path, which must give the same event."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import kernels
from logferry.kernels import Separator
from support.strategies import check_against_lines_alone, made_of

NAMES = [
    "a",
    "b",
    "message",
    "n",
    "ts",
    "timestamp",
    "é",
    "fifteen_letters",
    "sixteen_letters_",
    "a_name_of_more_than_32_characters",
]
NOISE = made_of(b" ", b"=", b'"', b"\\", b",", b":", b"}", b"'", b"(", b"a=", b"1", max_size=3)
TIMES = ["2026-03-01T10:00:00Z", "2026-03-01T10:00:07.25Z", "2026-03-01T11:00:00+01:00", 1772359200]
VALUES = st.sampled_from(
    ["1", "x y", "", "é", "x" * 56, "x" * 57, "x" * 130, 'a"b', "a\\", 1.5, None, [{"a": 1}], *TIMES]
)


def kv(format, fields, **options):
    tokenizer = kernels.Tokenizer(format, fields, Separator(chars="="), brackets=format == "logstash")
    return lambda batch, **common: kernels.KvParser(tokenizer, **options, **common).parse(batch)


def as_pairs(separator):
    def spelled(value):
        return value if isinstance(value, str) and " " not in value else json.dumps(value, ensure_ascii=False)

    return lambda pairs: separator.join(f"{name}={spelled(value)}" for name, value in pairs)


def as_object(comma, colon):
    def member(pair):
        return colon.join(json.dumps(part, ensure_ascii=False) for part in pair)

    return lambda pairs: "{" + comma.join(map(member, pairs)) + "}"


PARSERS = {
    "logfmt": (kv("logfmt", Separator()), as_pairs(" ")),
    "commas": (kv("logfmt", Separator(chars=",")), as_pairs(",")),
    "logstash": (kv("logstash", Separator(chars=" "), allow_empty_values=False), as_pairs(" ")),
    "defaults": (kv("logfmt", Separator(), default_keys={"b": "none"}), as_pairs(" ")),
    "json": (lambda batch, **common: kernels.parse_json(batch, "message", **common), as_object(",", ":")),
    "prefixed": (
        lambda batch, **common: kernels.parse_json(batch, "message", prefix="mess", **common),
        as_object(", ", ": "),
    ),
}


@st.composite
def families(draw, spell):
    names = draw(st.lists(st.sampled_from([*NAMES, "age"]), max_size=5))
    lines = []
    for _ in range(draw(st.integers(2, 8))):
        left_out = draw(st.integers(0, 12))
        line = spell([(name, draw(VALUES)) for at, name in enumerate(names) if at != left_out]).encode()
        if at := draw(st.sampled_from([None, None, *range(len(line) + 1)]) | st.none()):
            line = line[:at] + draw(NOISE) + line[at + draw(st.integers(0, 2)) :]
        lines.append(line)
    return lines


@pytest.mark.parametrize("name", PARSERS)
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([None, None, "a"]))
def test_a_line_among_its_like_is_parsed_as_it_is_alone(name, data, keep_source, overwrite, target):
    parse, spell = PARSERS[name]
    lines = data.draw(families(spell))
    merger = kernels.Merger(overwrite=overwrite)
    check_against_lines_alone(parse, lines, keep_source=keep_source, merger=merger, target=target)


@pytest.mark.parametrize("name", ["logfmt", "json"])
def test_more_shapes_than_are_remembered(name):
    parse, spell = PARSERS[name]
    many_keys = spell([(f"k{number}", "v") for number in range(3000)])
    many_starts = [spell([(f"first{number}", "v"), ("a", "1")]) for number in range(30)]
    check_against_lines_alone(parse, [*many_starts, many_keys] * 2)
