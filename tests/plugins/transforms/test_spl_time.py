"""Zone names, and the rule that `timestamp` stays a valid time."""

import zoneinfo
from datetime import datetime, timezone

import pytest

from logferry import Batch, Origin
from logferry.api.language import BadProgram
from support.language import FakeContext, run, value

OLD, NEW = "2026-03-04T10:11:12Z", "2026-01-02T00:00:00.000Z"


@pytest.mark.parametrize(
    ("text", "zone", "expected"),
    [
        ("2026-10-25 02:30 CEST", "Europe/Berlin", "00:30"),
        ("2026-10-25 02:30 CET", "Europe/Berlin", "01:30"),
        ("2026-07-01 12:00 CET", "Europe/Berlin", "11:00"),
        ("2026-07-01 12:00 cest", "Europe/Berlin", "10:00"),
        ("2026-07-01 12:00 CST", "Asia/Shanghai", "04:00"),
        ("2026-07-01 12:00 CST", "UTC", "18:00"),
        ("2026-07-01 12:00 IST", "Asia/Kolkata", "06:30"),
        ("2026-01-01 12:00 IST", "Europe/Dublin", "11:00"),
        ("2012-07-01 12:00 MSK", "Europe/Moscow", "08:00"),
        ("2026-07-01 12:00 +0545", "UTC", "06:15"),
        ("2026-07-01 12:00 GMT+02:00", "Asia/Tokyo", "10:00"),
        ("2026-07-01 12:00 GMT+8", "UTC", "04:00"),
        ("2026-07-01 12:00 UTC+5:30", "UTC", "06:30"),
        ("2026-07-01 12:00 GMT-5", "UTC", "17:00"),
        ("2026-07-01 12:00 SGT", "UTC", "04:00"),
        ("2026-07-01 12:00 IST", "Europe/Berlin", None),
        ("2026-07-01 12:00 INFO", "Europe/Berlin", None),
        ("2026-07-01 12:00 ", "UTC", None),
    ],
)
def test_zone_names(text, zone, expected):
    parsed = value(f"parse_time(t, '%F %R %Z', '{zone}')", t=text)
    assert (parsed and parsed[11:16]) == expected


def test_an_offset_beside_the_name_decides():
    assert value("parse_time('2026-01-02 02:00 GMT+0200', '%F %R %Z%z')") == NEW
    assert value("parse_time('2026-01-02 02:00 +0200 IST', '%F %R %z %Z')") == NEW
    assert value("format_time('2026-01-02T00:00:00.0459Z', '%S.%L')") == "00.045"


def test_names_agree_with_tzdata():
    offsets = {}
    for zone in map(zoneinfo.ZoneInfo, zoneinfo.available_timezones()):
        for moment in (datetime(2026, 1, 15, tzinfo=zone), datetime(2026, 7, 15, tzinfo=zone)):
            offsets.setdefault(moment.tzname(), set()).add(moment.utcoffset())
    for name, (offset, *others) in offsets.items():
        if not others:
            expected = datetime(2026, 1, 2, tzinfo=timezone(offset)).timestamp()
            assert value("to_unixtime(parse_time(t, '%F %Z', 'UTC'))", t=f"2026-01-02 {name}") == expected, (
                name
            )


PARSED = "parse_time(t, '%d.%m.%Y', 'UTC')"


@pytest.mark.parametrize(
    "program",
    [
        f"extend timestamp = {PARSED}",
        f"project t, timestamp = {PARSED}",
        f"select t, {PARSED} as timestamp",
        f"extend timestamp = if(t != 'soon', {PARSED})",
        f"extend timestamp = case when t = '' then null else {PARSED} end",
        f"extend x = {PARSED} | extend timestamp = x | project-away x",
    ],
)
def test_a_failed_parse_keeps_the_old_time(program):
    events = [{"t": t, "timestamp": OLD} for t in ("soon", "2.1.2026")]
    assert run(program, events)[""] == [events[0], {"t": "2.1.2026", "timestamp": NEW}]


@pytest.mark.parametrize(
    "start",
    [
        "extend timestamp = t",
        "project-rename timestamp = t",
        "parse-regexp t, '(.*)' as timestamp",
        "parse-csv t as timestamp",
    ],
)
def test_text_in_timestamp_is_parsed_or_moved_aside(start):
    witness = FakeContext()
    program = f"{start} | extend timestamp = parse_time(timestamp, '%d.%m.%Y', 'UTC') | fields time*"
    events = [{"t": t, "timestamp": OLD} for t in ("2.1.2026", "soon", "2.1.2026")]
    assert run(program, events, witness=witness)[""] == [
        {"timestamp": NEW},
        {"timestamp": OLD, "timestamp_extracted": "soon"},
        {"timestamp": NEW},
    ]
    assert +witness.counts == {"failed time parses": 1, "invalid timestamps": 1}


def test_with_no_old_time_it_is_the_time_of_reading():
    batch = Batch([{"t": "soon"}], [Origin(bytes(16), 0, "", 10**18)])
    (event,) = run("extend timestamp = t", batch)[""]
    assert event == {"t": "soon", "timestamp": "2001-09-09T01:46:40.000Z", "timestamp_extracted": "soon"}


@pytest.mark.parametrize(
    "program", ["extend timestamp = null", "extend timestamp = if(t = 1, null, 5)", "project-away timestamp"]
)
def test_the_program_may_remove_it(program):
    assert run(program, [{"t": 1, "timestamp": OLD}])[""] == [{"t": 1}]


def test_a_failed_cast_is_counted():
    witness = FakeContext()
    run("extend x = cast(t as timestamp)", [{"t": "soon"}, {"t": OLD}, {}], witness=witness)
    assert +witness.counts == {"failed time parses": 1}


@pytest.mark.parametrize("text", ["404", "2026", "2026-03-01", "2026-03-01 10:00:00", "0001-01-01T00:00:00Z"])
def test_only_an_instant_stays_and_nothing_is_overwritten(text):
    witness, event = FakeContext(), {"t": text, "timestamp": OLD, "timestamp_extracted": "x"}
    found = run("parse-csv t as timestamp", [event], witness=witness)[""]
    assert found == [event | {"timestamp_extracted_extracted": text}]
    assert +witness.counts == {"invalid timestamps": 1}


@pytest.mark.parametrize("time", ["2026-03-01T10:00:00Z", 1772359200, "1772359200000"])
def test_a_time_and_a_number_compare_as_instants(time):
    for condition in (
        "timestamp > 1700000000 and 1700000000000 < timestamp and timestamp < n and now() > 1700000000",
        "timestamp in (1, 1772359200000) and timestamp between 1700000000000 and 1800000000",
    ):
        assert value(condition, timestamp=time, n=1800000000) is True


@pytest.mark.parametrize(
    ("program", "advice"),
    [
        ("where timestamp > now() - 3600", "to_unixtime"),
        ("extend s = timestamp / 1000", "to_unixtime"),
        ("extend timestamp = '2026-03-01 10:00:00'", "offset"),
    ],
)
def test_mistakes_with_times_are_refused(program, advice):
    with pytest.raises(BadProgram, match=advice):
        run(program, [])
