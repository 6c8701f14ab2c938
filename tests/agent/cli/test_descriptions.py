"""`graph`, `plugins` and `schema`."""

import json
import subprocess

import jsonschema
import pytest
import tomli

from logferry.config.json_schema import json_schema
from logferry.config.registry import Registry
from support.paths import ROOT
from support.servers import program

EXAMPLES = ROOT / "examples"


def test_graph(rig):
    rig.configure({}, {"type": "kv"}, sinks={"end": {"type": "null", "inputs": ["t1", "t1.unmatched"]}})
    assert rig.command("graph", "CONFIG").stdout.split("\n    ") == [
        "flowchart LR",
        'source_app(["app (file)"])',
        'transform_t1["t1 (kv)"]',
        'sink_end[("end (null)")]',
        "source_app --> transform_t1",
        "transform_t1 --> sink_end",
        'transform_t1 -->|"unmatched"| sink_end\n',
    ]
    dot = rig.command("graph", "CONFIG", "--format=dot").stdout
    laid_out = subprocess.run([program("dot"), "-Tplain"], input=dot, text=True, capture_output=True).stdout
    assert (laid_out.count("\nnode "), laid_out.count("\nedge ")) == (3, 3)


def test_plugins(rig):
    rows = [line.split()[:3] for line in rig.command("plugins").stdout.splitlines()]
    assert ["source", "kafka", "logferry"] in rows and ["sink", "kafka", "logferry"] in rows
    details = rig.command("plugins", "sink.http").stdout
    assert "  url: secret text or list of secret text, required\n" in details
    assert '  timeout: duration, by default "30s"\n' in details and "tls.ca_file" in details
    unknown = rig.command("plugins", "htp")
    assert unknown.returncode == 2 and 'did you mean "http"' in unknown.stderr


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(json_schema(Registry())))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("name", ["demo", "firehose-and-kafka", "ship-over-http", "lookup/logferry"])
def test_the_schema_takes_an_example(validator, name):
    assert list(validator.iter_errors(tomli.loads((EXAMPLES / f"{name}.toml").read_text()))) == []


@pytest.mark.parametrize(
    ("sink", "is_valid"),
    [
        ({"type": "http", "url": "u", "requests_in_flight": "${N}"}, True),
        ({"type": "http", "url": "u", "requests_in_flight": 0}, False),
        ({"type": "http", "url": "u", "tls": {"verfy": False}}, False),
        ({"type": "http", "url": "u", "method": "GET"}, False),
        ({"type": "http"}, False),
        ({"type": "htp"}, False),
    ],
)
def test_the_schema_knows_the_options(validator, sink, is_valid):
    assert validator.is_valid({"sinks": {"out": sink}}) == is_valid
