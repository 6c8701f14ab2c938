import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from logferry import kernels
from support import oracles
from support.strategies import ORIGIN, chunked, cuts, frame_all, made_of

TIME = "2026-03-01T10:00:00.123456789Z"


def framed(chunks, limit=1 << 20, **options):
    return [event for batch in frame_all(kernels.Framer(limit, **options), chunks) for event in batch]


def origins(chunks, limit, **options):
    batches = frame_all(kernels.Framer(limit, **options), chunks)
    return [batch.origin(index) for batch in batches for index in range(len(batch))]


def pieces_of(events):
    return [(event["message"], event.get("piece")) for event in events]


@given(made_of(b"\n", b"\r\n", b"\r", b"a", b"\xef\xbb\xbf"), cuts, st.sampled_from([4, 5, 16, 1000]))
@example(b"\xef\xbb\xbfabcd\r\nabcde\r\n", [1, 8, 15], 4)
def test_any_chunking_gives_the_oracles_lines_and_the_same_ids(data, cuts, limit):
    assert pieces_of(framed(chunked(data, cuts), limit)) == oracles.frame(data, limit)
    found = origins(chunked(data, cuts), limit)
    assert found == origins([data], limit)
    assert len({origin.event_id for origin in found}) == len(found)


@given(
    st.lists(
        st.sampled_from([b"\n", b"\r\n", b"a" * 70, b"b", b"\0", b"\n" * 4096]), min_size=8, max_size=30
    ),
    st.integers(0, 300),
    st.sampled_from([16, 1000]),
)
def test_lines_that_are_framed_in_place(parts, cut, limit):
    data = b"".join(parts)
    assert pieces_of(framed([data[:cut], data[cut:]], limit)) == oracles.frame(data, limit)


@given(made_of(b'"', b"\\", b"\t", b"\x1b", b"\x7f", b"\n", b"a"))
def test_the_output_is_json_in_utf8_that_no_terminal_obeys(data):
    output = b"".join(batch.to_ndjson() for batch in frame_all(kernels.Framer(1 << 20), [data])).decode()
    lines = output.split("\n")[:-1]
    assert [json.loads(line)["message"] for line in lines] == [
        text for text, _ in oracles.frame(data, 1 << 20)
    ]
    assert not any(char < " " or "\x80" <= char < "\xa0" for line in lines for char in line)


def test_an_offset_counts_the_bom_and_the_line_ends():
    assert [origin.offset for origin in origins([b"\xef\xbb\xbfab\r\nc\n\nd"], 100)] == [3, 7, 9, 10]


def test_short_lines_make_batches_of_bounded_size():
    batches = frame_all(kernels.Framer(100), [b"\n" * 50_000])
    assert sum(map(len, batches)) == 50_000
    assert max(map(len, batches)) == 8192


def test_an_endless_line_is_held_in_constant_memory():
    framer, progress = kernels.Framer(1000), kernels.Progress()
    for _ in range(50):
        _, progress = framer.feed(progress, b"y" * 700, ORIGIN, {})
        assert len(progress.text) <= 1001


def test_the_end_of_a_flushed_half_line_is_no_empty_event():
    framer = kernels.Framer(100)
    _, progress = framer.feed(kernels.Progress(), b"half", ORIGIN, {})
    flushed, progress = framer.flush(progress, ORIGIN, {})
    rest, _ = framer.feed(progress, b"\r\n\nnext\n", ORIGIN, {})
    assert flushed.values("message") + rest.values("message") == ["half", "", "next"]


@given(
    st.lists(st.sampled_from(["E1", "Error: é", " at a", "\tat b", ""]), max_size=20),
    cuts,
    st.integers(1, 4),
    st.booleans(),
)
def test_multiline_joins_as_the_oracle_does(lines, cuts, max_lines, by_start):
    groups = []
    for line in lines:
        if groups and not line.startswith("E"):
            groups[-1].append(line)
        else:
            groups.append([line])
    expected = []
    for group in groups:
        parts = ["\n".join(group[at : at + max_lines]) for at in range(0, len(group), max_lines)]
        names = [None] if len(parts) == 1 else ["first", *["middle"] * (len(parts) - 2), "last"]
        expected += zip(parts, names, strict=True)
    pattern = {"start": "^E"} if by_start else {"continues": r"^(\s|$)"}
    data = "".join(f"{line}\n" for line in lines).encode()
    assert pieces_of(framed(chunked(data, cuts), max_lines=max_lines, **pattern)) == expected


def test_a_joined_event_is_bounded_in_bytes():
    assert pieces_of(framed([b"E 123\n 4567\n 890\nE\n"], 12, start="^E")) == [
        ("E 123\n 4567", "first"),
        (" 890", "last"),
        ("E", None),
    ]


def record(format, stream, text, complete):
    if format == "cri":
        return f"{TIME} {stream} {'F' if complete else 'P'} {text}\n".encode()
    return json.dumps({"log": text + "\n" * complete, "stream": stream, "time": TIME}).encode() + b"\n"


@pytest.mark.parametrize("format", ["cri", "docker"])
@given(
    st.lists(
        st.tuples(st.sampled_from(["stdout", "stderr"]), st.text('ab "\\é€', max_size=12), st.booleans()),
        max_size=12,
    ),
    cuts,
    st.sampled_from([8, 1000]),
)
def test_container_fragments_are_joined_stream_by_stream(format, records, cuts, limit):
    records = [*records, ("stdout", "", True), ("stderr", "", True)]
    data = b"".join(record(format, *fields) for fields in records)
    events = framed(chunked(data, cuts), limit, format=format)
    for stream in ("stdout", "stderr"):
        written = "".join(text + "\n" * complete for name, text, complete in records if name == stream)
        assert pieces_of(e for e in events if e["stream"] == stream) == oracles.frame(written.encode(), limit)
    assert {event["timestamp"] for event in events} == {TIME}
    assert len(set(origins([data], limit, format=format))) == len(events)


@pytest.mark.parametrize("format", ["cri", "docker"])
@given(
    made_of(TIME.encode(), b" stdout ", b"F ", b"P ", b'{"log":"', b'","stream":"stderr"', b"}", b"\n"), cuts
)
def test_container_formats_take_any_bytes(format, data, cuts):
    options = {"format": format, "continues": r"^\s", "max_lines": 3}
    assert framed(chunked(data, cuts), 16, **options) == framed([data], 16, **options)


@pytest.mark.parametrize(
    ("format", "line"),
    [
        ("cri", f"{TIME} std{TIME} stdout F spliced"),
        ("cri", f"2026-03-01T10:{TIME} stdout F spliced"),
        ("cri", f"{TIME} stdout X text"),
        ("docker", '{"log":"cut{"log":"x\\n","stream":"stdout"}'),
        ("docker", '{"stream":"stdout"}'),
    ],
)
def test_a_malformed_record_passes_raw_and_flagged(format, line):
    events = framed([line.encode() + b"\n" + record(format, "stdout", "next", True)], format=format)
    assert events == [
        {"message": line, "malformed": True},
        {"message": "next", "stream": "stdout", "timestamp": TIME},
    ]


def test_each_byte_of_a_container_time_is_checked():
    times = [TIME[:at] + char + TIME[at + 1 :] for at in range(len(TIME)) for char in "/09:-T,.SU;é"]
    events = framed(["".join(f"{time} stdout F x\n" for time in times).encode()], format="cri")
    form = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
    assert ["malformed" in event for event in events] == [not re.fullmatch(form, time) for time in times]


def test_docker_attrs_are_kept():
    line = json.dumps({"log": "a\r\n", "stream": "stderr", "attrs": {"tag": "web"}, "time": TIME})
    assert framed([line.encode()], format="docker") == [
        {"message": "a", "stream": "stderr", "timestamp": TIME, "attrs": {"tag": "web"}}
    ]


def test_a_stack_trace_is_joined_within_its_container_stream():
    records = [
        ("stderr", "Error", True),
        ("stdout", "hello", True),
        ("stderr", "  at ", False),
        ("stderr", "main", True),
    ]
    events = framed([record("cri", *fields) for fields in records], format="cri", continues=r"^\s")
    assert [(e["stream"], e["message"]) for e in events] == [
        ("stdout", "hello"),
        ("stderr", "Error\n  at main"),
    ]


@pytest.mark.parametrize("first", ["é".encode(), b"\xff"])
def test_a_character_beyond_ascii_is_not_a_space(first):
    assert len(framed([b"one\n" + first + b" two\n"], start=r"^\S")) == 2
