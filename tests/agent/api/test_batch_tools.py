import pytest

import logferry
from logferry import Batch
from logferry.testing import Harness


class Colon(logferry.ParserTransform, name="colon"):
    def parse_text(self, text):
        return dict([text.split(":", 1)]) if ":" in text else None


class Plugin:
    @logferry.hookimpl
    def logferry_components(self):
        return [Colon]


def test_groups_merge_back_into_their_order():
    events = [{"a": 1, "n": 0}, {"n": 1}, {"a": "1", "n": 2}, {"a": 1, "n": 3}]
    groups = logferry.group_by(logferry.number_events(Batch(events)), ["a"])
    assert [(key, logferry.event_numbers(part)) for key, part in groups] == [
        ({"a": 1}, [0, 3]),
        ({}, [1]),
        ({"a": "1"}, [2]),
    ]
    assert list(logferry.merge(part for _, part in groups)) == events


def test_parse_json_sets_other_text_aside():
    parsed, others = logferry.parse_json(Batch([{"message": '{"a":1}'}, {"message": "a"}]), keep_source=False)
    assert (list(parsed), list(others)) == ([{"a": 1}], [{"message": "a"}])


@pytest.mark.parametrize(
    ("text", "nanoseconds"),
    [
        ("1970-01-01T00:00:01Z", 10**9),
        ("1970-01-01 01:00:00.5+01:00", 5 * 10**8),
        ("1969-12-31t23:59:59.0000000019z", 1 - 10**9),
    ],
)
def test_parse_timestamp(text, nanoseconds):
    assert logferry.parse_timestamp(text) == nanoseconds


@pytest.mark.parametrize("text", ["", "2024-05-01T12:00:00", "2024-13-01T12:00:00Z"])
def test_parse_timestamp_refuses_what_is_no_instant(text):
    with pytest.raises(ValueError):
        logferry.parse_timestamp(text)


def test_a_parser_in_python_follows_the_rules_of_the_built_ins(tmp_path):
    messages = ["host:b", "plain", "ts:2024-05-01T12:00:00Z", "message:x\ny"]
    events = [{"host": "a", "message": message} for message in messages]
    result = Harness(tmp_path, [Plugin()]).transform({"type": "colon", "keep_source": False}, events)
    assert result.ports["unmatched"] == events[1:2]
    spoofed, timed, replaced = result.events
    assert spoofed == {"host": "a", "host_extracted": "b"}
    assert logferry.parse_timestamp(timed["timestamp"]) == 1714564800 * 10**9
    assert replaced == {"host": "a", "message": "x\ny"}
