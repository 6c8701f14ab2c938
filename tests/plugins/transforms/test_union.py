import base64
import json
import time

import pytest

TWO_SOURCES = """
state_dir = "state"
[sources.firehose]
type = "file"
paths = ["logs/firehose.log"]
[sources.kafka]
type = "file"
paths = ["logs/kafka.log"]
[transforms.from_firehose]
type = "spl"
inputs = ["firehose"]
dialect = "spl2"
program = '''
* | parse-json message
  | eval value=to_bytes(cast(body, "string")),
         topic=source_type,
         key=to_bytes(time())
  | fields value, topic, key
'''
[transforms.from_kafka]
type = "spl"
inputs = ["kafka"]
program = "* | parse-json message | fields value, topic, key"
[transforms.both]
type = "union"
inputs = ["from_firehose", "from_kafka"]
[sinks.out]
type = "stdout"
inputs = ["both"]
"""


def test_two_sources_are_normalised_and_merged(rig):
    rig.config.write_text(TWO_SOURCES)
    rig.write(['{"body":"hello","source_type":"web","host":"a"}'], rig.logs / "firehose.log")
    rig.write(['{"value":"v","topic":"orders","key":"k","offset":7}'], rig.logs / "kafka.log")
    events = {
        event["topic"]: event
        for event in map(json.loads, rig.command("run", "CONFIG", "--once").stdout.splitlines())
    }
    key = base64.b64decode(events["web"].pop("key"))
    assert len(key) == 8
    assert abs(int.from_bytes(key, "big") / 1000 - time.time()) < 60
    assert events == {
        "web": {"value": "aGVsbG8=", "topic": "web"},
        "orders": {"value": "v", "topic": "orders", "key": "k"},
    }


def test_differing_schemas_are_refused_with_the_fix(rig):
    rig.config.write_text(
        TWO_SOURCES.replace(
            'message | fields value, topic, key"', 'message | fields value, topic, key, offset"'
        )
    )
    (mistake,) = rig.mistakes()
    assert (
        '"from_kafka" has offset. Put an spl transform with `* | fields key, topic, value` after from_kafka'
        in mistake
    )


def test_an_open_schema_passes(rig):
    rig.config.write_text(TWO_SOURCES.replace('message | fields value, topic, key"', 'message"'))
    assert rig.mistakes() == []


def test_the_schema_goes_on_after_the_union(rig):
    rig.config.write_text(TWO_SOURCES + 'predicate = "isnull(topik)"')
    assert (
        'sinks.out.predicate: line 1: no field "topik" can be here; did you mean "topic"?'
        in rig.mistakes()[0]
    )


@pytest.mark.parametrize(
    ("transforms", "field", "allowed"),
    [
        ([], "piece", True),
        ([], "level", False),
        ([{"type": "kv"}], "level", True),
        ([{"type": "json", "target": "body"}], "body.level", True),
        ([{"type": "json", "target": "body"}], "level", False),
        ([{"type": "json", "target": "body", "keep_source": False}], "message", True),
        ([{"type": "spl", "program": "pack-fields -exclude='host' as all"}], "host || all", True),
        ([{"type": "spl", "program": "pack-fields as all"}], "host", False),
        ([{"type": "kv"}, {"type": "spl", "program": "project-away a; *"}], "a", True),
        (
            [{"type": "kv"}, {"type": "spl", "program": "fields - a"}, {"type": "mask", "keys": ["k"]}],
            "a",
            False,
        ),
    ],
)
def test_which_fields_can_be_there(rig, transforms, field, allowed):
    rig.configure({}, *transforms, sink={"predicate": f"{field} = 1"})
    assert (rig.mistakes() == []) == allowed


def test_a_parsers_source_must_be_able_to_be_there(rig):
    rig.configure({}, {"type": "json", "source": "mesage"})
    assert 'transforms.t1.source: no field "mesage" can be here; did you mean "message"?' in rig.mistakes()[0]
