import pytest


def test_types_and_nesting_are_kept(rig):
    event = {
        "message": '{"n": 12345678901234567890123, "ok": true, "none": null, "net": {"ips": [1, "a"]}}',
        "net": "a",
    }
    assert rig.transform([event], {"type": "json"}) == [
        {
            "message": event["message"],
            "n": 12345678901234567890123,
            "ok": True,
            "none": None,
            "net": {"ips": [1, "a"]},
        }
    ]


def test_what_is_not_an_object_leaves_by_unmatched_unchanged(rig):
    others = [{"message": text} for text in ("[1]", "5", '"a"', "prose", '{"a":1} more', '{"a":', "")]
    rig.given = [[{"message": "{}"}, *others]]
    rig.configure(
        {"type": "given"},
        {"type": "json", "keep_source": False},
        sinks={"out": {}, "rest": {"inputs": ["t1.unmatched"]}},
    )
    rig.run_once()
    assert (rig.events(), rig.events("rest")) == ([{}], others)


def test_source_and_target(rig):
    events = rig.transform(
        [{"body": '{"a": [1]}'}], {"type": "json", "source": "body", "target": "body", "keep_source": False}
    )
    assert events == [{"body": {"a": [1]}}]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"bot \x22v2\x22 \x5C"', 'bot "v2" \\'),
        (r'"caf\xC3\xA9 \xF0\x9F\x98\x80"', "café 😀"),
        (r'"\x16\x03\xFC\xC3"', "\x16\x03\\xFC\\xC3"),
        (r'["\\x22", "NaN,", "\x41"]', ["\\x22", "NaN,", "A"]),
        ("NaN", "NaN"),
        ('{"b": [Infinity , -Infinity]}', {"b": ["Infinity", "-Infinity"]}),
    ],
)
def test_what_nginx_and_python_write_is_repaired(rig, written, value):
    events = [{"message": f'{{"a":{written},"n":1}}'}] * 2
    assert rig.transform(events, {"type": "json", "keep_source": False}) == [{"a": value, "n": 1}] * 2


def test_what_a_repair_leaves_malformed_is_unchanged(rig):
    texts = [
        "{NaN:1}",
        '{"a":1,NaN}',
        '{"a":-NaN}',
        '{"a":NaNa}',
        r'{"a":"\x2"}',
        r'{"a":"\x22"',
        r'{"a":\x22}',
    ]
    events = [{"message": text} for text in texts]
    assert rig.transform(events, {"type": "json", "keep_source": False}) == events


@pytest.mark.parametrize(("kind", "text"), [("json", '{"a":"1"}'), ("kv", "a=1")])
def test_the_source_may_be_a_path_or_a_flat_name_with_a_dot(rig, kind, text):
    events = [{"in": {"body": text, "n": 2}}, {"in.body": text}, {"in": {"body": "?"}}]
    parsed = rig.transform(events, {"type": kind, "source": "in.body", "keep_source": False})
    assert parsed == [{"a": "1", "in": {"n": 2}}, {"a": "1"}, {"in": {"body": "?"}}]


def test_parse_time_reads_the_timestamp_that_the_parser_could_not(rig):
    event = {"message": '{"timestamp":"01/03/2026 10:00"}', "timestamp": "2027-01-01T00:00:00Z"}
    program = "extend timestamp = parse_time(timestamp, '%d/%m/%Y %H:%M', 'UTC')"
    (parsed,) = rig.transform([event], {"type": "json"}, {"type": "spl", "program": program})
    assert parsed["timestamp"] == "2026-03-01T10:00:00.000Z"
