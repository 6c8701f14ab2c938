import json

import pytest


@pytest.fixture(autouse=True)
def config(rig, receiver):
    program = ".let errors = * | where status >= 500; $errors;"
    program += "* | where status < 400 and not regexp_like(message, '(a+)+b')"
    sinks = {
        "out": {"type": "http", "url": receiver.url},
        "alerts": {"type": "file", "path": "alerts", "inputs": ["t2.errors"]},
    }
    rig.configure({}, {"type": "kv"}, {"type": "spl", "program": program}, sinks=sinks)
    rig.write(["status=200", "status=404", "status=503 \x1b[2J", "status=200 " + "a" * 50 + "!b"])


def test_it_shows_each_port_and_sends_and_saves_nothing(rig, receiver):
    before = set(rig.folder.rglob("*"))
    result = rig.command("preview", "CONFIG")
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(line for line in result.stdout.splitlines() if not line.startswith(" ")) == [
        "sinks.alerts: would get 1 event",
        "sinks.out: would get 1 event",
        "sources.app: 4 events",
        "transforms.t1: 4 events",
        "transforms.t2.errors: 1 event",
        "transforms.t2: 1 dead letter",
        "transforms.t2: 1 event",
        "transforms.t2: reached no output: 1",
    ]
    assert "\x1b" not in result.stdout
    assert (set(rig.folder.rglob("*")), receiver.requests) == (before, [])


def test_a_sample_from_standard_input_as_json(rig):
    result = rig.command(
        "preview", "CONFIG", "--input", "-", "--json", "--lines", "1", input="status=500\nstatus=501"
    )
    records = list(map(json.loads, result.stdout.splitlines()))
    assert [(r["component"], r["port"], r["event"].get("status")) for r in records] == [
        ("app", "", None),
        ("t1", "", "500"),
        ("t2", "errors", "500"),
        ("alerts", "", "500"),
    ]
