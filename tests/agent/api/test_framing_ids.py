"""After a crash, input that was flushed unfinished is read again with its rest.

A destination that keys by id would drop that rest, if the longer event had the shorter one's id.
"""

import json

import pytest

from logferry.api.line_source import Multiline
from support.tables import read_table

TIME = "2026-03-01T10:00:00Z"
TRACE = "started\njava.lang.Error: no\n\tat a.B.c(B.java:1)\n\tat a.B.d(B.java:2)\ndone\n"
FRAGMENTS = ["ab", "c" * 20, "de", "f\n", "gh\n"]
CRI = "".join(f"{TIME} stdout {'P' if text.isalpha() else 'F'} {text.strip()}\n" for text in FRAGMENTS)
DOCKER = "".join(json.dumps({"log": text, "stream": "stdout", "time": TIME}) + "\n" for text in FRAGMENTS)
CASES = {
    "lines": ({}, "one\r\n\r\n\rtwo\n"),
    "pieces": ({"max_line_size": 16}, "a" * 40 + "\nb\n"),
    "pattern": ({"multiline": Multiline(start=r"^\S", max_lines=2)}, TRACE),
    "traces": ({"multiline": "auto"}, TRACE),
    "cri": ({"format": "cri", "max_line_size": 16}, CRI),
    "docker": ({"format": "docker", "multiline": Multiline(start="^a")}, DOCKER),
    "csv": ({"format": "csv"}, 'name,note\nann,12\nbob,"two\nlines"\n'),
    "csv pieces": ({"format": "csv", "max_line_size": 16}, "name,note\nann," + "a" * 40 + "\n"),
    "w3c": ({"format": "w3c"}, "#Fields: c-ip sc-status\n10.0.0.1 200\n"),
}


def events_by_id(options, *reads):
    events = read_table(reads, **options)
    assert len(set(events.event_ids())) == len(events)
    return {key: event | {"timestamp": None} for key, event in zip(events.event_ids(), events, strict=True)}


@pytest.mark.parametrize(("options", "text"), CASES.values(), ids=CASES)
def test_an_id_stands_for_one_event_wherever_the_input_ended(options, text):
    data, seen = text.encode(), {}
    whole = events_by_id(options, data)
    assert whole
    for cut in range(len(data) + 1):
        assert events_by_id(options, data[:cut], data[cut:]) == whole
        for key, event in events_by_id(options, data[:cut]).items():
            assert seen.setdefault(key, event) == event
