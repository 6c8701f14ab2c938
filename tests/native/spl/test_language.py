"""The native evaluator, against plain Python."""

import csv
import io
import ipaddress
import json
import re
import urllib.parse
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from logferry import Batch, Origin
from logferry.api.language import BadProgram
from logferry.spl.functions import BUILT_IN
from support.language import COMMANDS, EVENTS, EXPRESSIONS, run, unchecked, value
from support.strategies import events, json_values, made_of

MOMENTS = st.datetimes(datetime(1971, 1, 1), datetime(2068, 1, 1))


def typed(events):
    return [
        {key: (isinstance(item, bool), isinstance(item, float), item) for key, item in event.items()}
        for event in events
    ]


@unchecked()
@settings(max_examples=settings().max_examples * 4)
@given(EXPRESSIONS, EVENTS)
def test_expressions(code, events):
    results = [code.meaning(event) for event in events]
    expected = [{} if result is None else {"result": result} for result in results]
    assert typed(run(f"select {code} as result", events)[""]) == typed(expected)


@unchecked()
@given(st.lists(st.lists(COMMANDS, min_size=1, max_size=3), min_size=3, max_size=3), EVENTS)
def test_programs(pipes, events):
    def through(commands, events):
        for command in commands:
            events = [result for event in events for result in command.meaning(event)]
        return events

    shared, first, second = (" | ".join(map(str, pipe)) for pipe in pipes)
    try:
        outputs = run(f".let shared = * | {shared}; $shared | {first}; $shared; * | {second}", events)
    except BadProgram as error:
        assume("can be here" not in str(error))
        raise
    assert typed(outputs["shared"]) == typed(through(pipes[0], events))
    unnamed = [
        r for event in events for r in through(pipes[0] + pipes[1], [event]) + through(pipes[2], [event])
    ]
    assert typed(outputs[""]) == typed(unnamed)


@given(
    st.lists(
        events
        | st.fixed_dictionaries({"a": made_of(b"[", b"1", b",", b"]", b"-", b":", b"/"), "b": json_values}),
        max_size=4,
    )
)
@settings(max_examples=settings().max_examples // 5)
def test_every_function_takes_any_value_and_gives_json(events):
    calls = []
    for name, (least, most, _) in BUILT_IN.items():
        for count in {least, min(most, 3)} if name.isidentifier() else ():
            try:
                run(f"extend r = {name}({', '.join('abc'[:count])})", [])
                calls += [f"{name}({', '.join(names[:count])})" for names in ("abc", "bca")]
            except BadProgram:  # it needs a literal
                continue
    calls += [
        "a[b]",
        "cast(a as timestamp)",
        "parse_time(a, '%c %f%z %j', 'UTC')",
        "format_time(b, '%c %s', 'Asia/Tokyo')",
    ]
    program = "extend " + ", ".join(f"r{n} = {call}" for n, call in enumerate(calls))
    program += "| parse-csv -quote='1' a as x | parse-kv -regexp a, '(.?)(.*?)'"
    program += "| expand-values b | pack-fields as all"
    assert len(json.loads(Batch(run(program, events)[""]).to_json_array())) >= len(events)


@given(st.lists(st.text('a,"é\t', max_size=20), min_size=1, max_size=4), st.sampled_from(",\t"))
def test_parse_csv(row, delimiter):
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="").writerow(row)
    (event,) = run(
        f"""parse-csv -delim='\\x{ord(delimiter):02x}' -quote='"' m as a, b, c""", [{"m": line.getvalue()}]
    )[""]
    assert event == {"m": line.getvalue(), **dict(zip("abc", row, strict=False))}


@given(made_of(b"a", b" ", b"1", b"[", b"]"))
def test_parse_regexp_reads_bad_bytes_as_the_output_shows_them(line):
    pattern = r"(\S+) (?:\[([^\]]*)\]|\W\D)?"
    found = re.search(pattern, line.decode(errors="replace"), re.ASCII)
    groups = dict(zip("xy", found.groups(), strict=True)) if found else {}
    assert run(f"parse-regexp m, '{pattern}' as x, y | project x, y", [{"m": line}])[""] == [
        {name: text for name, text in groups.items() if text is not None}
    ]


@pytest.mark.parametrize(
    "format", ["%d/%b/%Y:%H:%M:%S %z", "%Y%m%d%H%M%S.%f", "%A, %B %d %y %I:%M %p", "%Y-%j %X", "%c"]
)
@given(MOMENTS, st.sampled_from(["UTC", "America/New_York", "Australia/Lord_Howe"]))
def test_times_agree_with_datetime(format, moment, zone):
    utc = moment.replace(tzinfo=timezone.utc)
    written = utc.astimezone(ZoneInfo(zone)).strftime(format)
    assert value(f"format_time(t, '{format}', '{zone}')", t=utc.isoformat()) == written
    read = datetime.strptime(written, format)
    parsed = value(f"parse_time(t, '{format}', '{zone}')", t=written)
    assert datetime.fromisoformat(parsed.replace("Z", "+00:00")) == read.replace(
        tzinfo=read.tzinfo or ZoneInfo(zone)
    ).astimezone(timezone.utc)


@given(st.integers(-62135596800000, 253402300799999))
def test_milliseconds_over_all_years(millis):
    written = (datetime(1970, 1, 1) + timedelta(milliseconds=millis)).isoformat(timespec="milliseconds") + "Z"
    assert value("to_millis(t)", t=written) == millis
    if 10**11 <= abs(millis) < 10**14:
        assert value("cast(t as timestamp)", t=millis) == written


@given(st.integers(10**8, 9 * 10**9), st.integers(0, 10**9 - 1), st.sampled_from([0, 3, 6, 9]), st.booleans())
def test_the_size_of_a_number_gives_its_unit(seconds, nanos, decimals, as_text):
    fraction = f"{nanos:09}"[:decimals]
    number = f"{seconds}{fraction}"
    found = value("cast(t as timestamp)", t=number if as_text else int(number))
    assert found[:19] == (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
    assert found[20:-1].rstrip("0") == fraction.rstrip("0")


@pytest.mark.parametrize(
    ("written", "read_on", "expected"),
    [
        ("Dec 31 23:59:00", "2027-01-01", "2026-12-31T23:59:00.000Z"),
        ("Jan  1 00:00:05", "2026-12-31T23:00", "2027-01-01T00:00:05.000Z"),
        ("Mar  1 10:00:00", "2026-12-31", "2026-03-01T10:00:00.000Z"),
        ("Feb 29 10:00:00", "2027-06-01", "2024-02-29T10:00:00.000Z"),
        ("Feb 30 10:00:00", "2027-06-01", None),
        ("Mar  1 10:00:00 and more", "2027-06-01", None),
    ],
)
def test_a_syslog_time_gets_its_year(written, read_on, expected):
    read_at = int(datetime.fromisoformat(read_on).replace(tzinfo=timezone.utc).timestamp()) * 10**9
    batch = Batch([{"t": written}], [Origin(bytes(16), 0, "", read_at)])
    assert run("extend t = parse_time(t, '%b %d %H:%M:%S', 'UTC')", batch)[""][0].get("t") == expected


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["Mar 1", "Mar 11", "mARCH 1", "Marc 1", "", " " * 60 + "Mar 2"]), st.booleans()
        )
    )
)
def test_a_repeated_time_is_read_as_it_would_be_alone(rows):
    def parsed(rows):
        origins = [Origin(bytes(16), 0, "", 10**18 + later * 10**17) for _, later in rows]
        return run(
            "extend t = parse_time(t, ' %b %d', 'UTC')", Batch([{"t": t} for t, _ in rows], origins)
        ).get("", [])

    assert parsed(rows) == [parsed([row])[0] for row in rows]


def test_the_ends_of_every_month_are_written_as_datetime_does():
    years = [*range(1, 9999, 97), *range(1896, 2105), 2400, 9999]
    firsts = [datetime(year, month, 1) for year in years for month in range(1, 13)]
    moments = [*firsts, *(first - timedelta(milliseconds=1) for first in firsts[1:])]
    events = [{"t": moment.isoformat(timespec="milliseconds") + "Z"} for moment in moments]
    assert run("extend t = cast(t as timestamp)", events)[""] == events


@given(st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, -(2**63), 2**63 - 1, 10**18 - 1, -(10**18)]))
def test_an_integer_is_read_and_spelled_exactly(number):
    assert value("cast(cast(t as bigint) as varchar)", t=f"{number:+}") == str(number)


@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 128), st.booleans())
def test_cidr_match(address, other, bits, near):
    base = address if near else other
    network = ipaddress.ip_network(f"{base}/{bits % (base.max_prefixlen + 1)}", strict=False)
    if not any(getattr(ip, "ipv4_mapped", None) for ip in (address, base)):
        assert value("cidr_match(n, a)", n=f"{base}/{network.prefixlen}", a=str(address)) == (
            address in network
        )


@given(st.text(), st.binary())
def test_encodings_round_trip(text, data):
    assert (
        urllib.parse.unquote_plus(value("url_encode(t)", t=text))
        == value("url_decode(url_encode(t))", t=text)
        == text
    )
    assert value("from_base64(to_base64(d))", d=data) == value("from_hex(to_hex(d))", d=data) == data


def test_long_ids_compare_exactly_and_numbers_keep_their_spelling():
    assert [value(f"id = {2**64 + n}", id=2**64) for n in (0, 1)] == [True, False]
    (event,) = run("parse-json m | extend b = a | project b", [{"m": '{"a":1.10}'}])[""]
    assert Batch([event]).to_ndjson() == b'{"b":1.10}\n'


WORDS = b"where extend project | ; .let $a a = ( ) , ' \" 1 - * case when cast as in not"


@given(made_of(*WORDS.split(), b" ", b" "))
def test_any_text_compiles_or_is_refused_with_a_caret(text):
    try:
        assert run(text.decode(errors="replace"), [{"a": 1}])
    except BadProgram as error:
        assert error.mistakes[0].excerpt[1].endswith("^")
