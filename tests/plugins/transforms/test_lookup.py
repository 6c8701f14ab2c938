import json
import shutil
import signal

import pytest

from logferry_plugins.transforms.lookup import loaders
from support.paths import ROOT
from support.rig import wait_until

EXAMPLE = ROOT / "examples/lookup"
FROM_FILE = {
    "type": "lookup",
    "table_file": "users.csv",
    "key_fields": ["user"],
    "lookup_key_fields": ["user_id"],
    "lookup_value_field": "team",
}
CLEAN = "user_id,team\n007,café\n7,red\n"
EVENTS = [{"user": "007"}, {"user": 7}, {"user": "nobody"}, {}]
FED = """
state_dir = "state"
[sources.app]
type = "file"
paths = ["logs/app.log"]
[sources.feed]
type = "file"
paths = ["logs/feed.log"]
[transforms.events]
type = "kv"
inputs = ["app"]
[transforms.rows]
type = "spl"
inputs = ["feed"]
program = '''
.let all = * | parse-kv message;
.let begin = $all | where message = 'begin'; .let end = $all | where message = 'end';
$begin; $end; $all | where message not in ('begin', 'end')
'''
[transforms.owners]
type = "lookup"
inputs = ["events"]
ports = { begin = ["rows.begin"], update = ["rows"], end = ["rows.end"] }
key_fields = ["user"]
lookup_value_field = "team"
[sinks.out]
type = "keep"
inputs = ["owners"]
"""


def teams(events):
    return [event.get("team") for event in events]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Our teams, as of March\n,\n\n User ID , "TEAM",note\n\n'
        '"007",café ,"a,\nb"\n,,\n7,red\n7,red,again,,',
        CLEAN + CLEAN,
        '\ufeff{"user_id":"007","team":"café"}\r\n\r\n{"user_id":7,"team":"red"}',
    ],
)
def test_a_table_as_people_save_it(rig, text):
    (rig.folder / "users.csv").write_bytes(text.encode())
    assert teams(rig.transform(EVENTS, FROM_FILE)) == ["café", "red", None, None]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"id,team\n1,a\n", 'it has no column "user_id"; its header seems to be: id, team'),
        (b"user_id,team,team\n", 'two columns "team"'),
        (CLEAN.encode("cp1252"), 'save it as "CSV UTF-8"'),
        (CLEAN.encode("utf-16"), 'save it as "CSV UTF-8"'),
        (CLEAN.encode() + b"\n7,blue\n", "line 5 (7): its key has another value in an earlier row"),
        (CLEAN.encode() + b"8,a, b\n", "line 4 has more cells"),
        (CLEAN.encode() + b"8\n", "line 4 has fewer cells"),
        (CLEAN.encode() + b'8,"open\n9,x\n', "line 4: unexpected end of data; check its quotes"),
        (b"user_id,team\n10.0.0.0/8,a\n", 'set match = "cidr"'),
        (b'{"user_id":1,"team":2}\n[1]\n', "line 2 is not a JSON object"),
        (b'{"id":1,"team":2}\n', "it has no key"),
    ],
)
def test_a_bad_table_is_a_mistake_with_its_cause(rig, data, message):
    if data is not None:
        (rig.folder / "users.csv").write_bytes(data)
    rig.configure({"type": "given"}, FROM_FILE)
    (mistake,) = rig.mistakes()
    assert message in mistake


def test_composite_keys_several_values_and_overwrite(rig):
    (rig.folder / "t.csv").write_text("a,b,x,y\n1,23,p,q\n12,3,r,s\n")
    options = {
        "type": "lookup",
        "table_file": "t.csv",
        "key_fields": ["a", "b"],
        "lookup_value_fields": ["x", "y"],
        "output_fields": ["u", "v"],
    }
    event = {"a": 12, "b": "3", "u": "mine"}
    assert rig.transform([event], options) == [event | {"v": "s"}]
    assert rig.transform([event], options | {"overwrite": True}) == [event | {"u": "r", "v": "s"}]


def test_networks_from_a_file(rig):
    (rig.folder / "users.csv").write_text(
        "user_id,team\n10.0.0.0/8,a\n10.1.0.0/16,b\n10.1.0.1,c\n2001:db8::/32,d\n"
    )
    events = [
        {"user": ip} for ip in ("10.2.0.1", "10.1.0.2", "::ffff:10.1.0.1", "2001:DB8::1", "11.0.0.1", "x")
    ]
    assert teams(rig.transform(events, FROM_FILE | {"match": "cidr"})) == ["a", "b", "c", "d", None, None]


def test_a_changed_file_is_loaded_and_a_bad_one_is_not(rig, monkeypatch, caplog):
    monkeypatch.setattr(loaders, "FILE_CHECK_INTERVAL", 0.02)
    table = rig.folder / "users.csv"
    table.write_text(CLEAN)
    rig.configure({}, {"type": "kv"}, FROM_FILE)
    rig.start()

    def team_now():
        count = len(rig.events())
        rig.write(["user=7"])
        rig.wait_for(count + 1)
        return teams(rig.events())[-1]

    assert team_now() == "red"
    table.write_text("user_id,team\n7,blue\n")
    wait_until(lambda: team_now() == "blue")
    table.write_text("user_id,team\n7,green\n7,pink\n")
    wait_until(lambda: "the old table stays" in caplog.text)
    assert team_now() == "blue"


def test_side_ports(rig):
    (rig.folder / "users.csv").write_text(CLEAN)
    events = [{"user": [1]}, *EVENTS]
    assert rig.transform(events, FROM_FILE)[0] == {
        "user": [1],
        "error": "its key is an object or an array",
        "exception": "BadKey",
    }
    rig.batches = {}
    rig.configure(
        {"type": "given"},
        FROM_FILE,
        sinks={"out": {}, "missed": {"inputs": ["t1.discarded"]}, "bad": {"inputs": ["t1.error"]}},
    )
    rig.run_once()
    assert [len(rig.events(sink)) for sink in ("out", "missed", "bad")] == [2, 2, 1]


def test_events_wait_for_the_first_transaction_also_across_a_restart(rig):
    rig.config.write_text(FED)
    rig.write([f"user=u{n % 2} {'x' * 200}" for n in range(20_000)])
    rig.write(["begin", "user=u0 team=red"], rig.logs / "feed.log")
    rig.start()
    wait_until(lambda: rig.query("SELECT 1 FROM saved WHERE key = 'staged:0'"))
    rig.stop()
    assert rig.events() == []
    rig.write(["user=u1 team=blue", "end"], rig.logs / "feed.log")
    assert rig.run_once().ok
    assert teams(rig.events()) == ["red", "blue"] * 10_000


@pytest.mark.parametrize("shared_source", [False, True])
def test_the_wait_is_bounded(rig, caplog, shared_source):
    text = FED.replace('key_fields = ["user"]', 'key_fields = ["user"]\nwait_for_table = "300ms"')
    if shared_source:
        text = text.replace('inputs = ["feed"]', 'inputs = ["feed", "app"]')
    rig.config.write_text(text)
    rig.write(["user=u0"])
    rig.start()
    rig.wait_for(1)
    assert teams(rig.events()) == [None]
    assert "the table has not come" in caplog.text


def test_faulty_rows_are_dead_letters_and_never_events(rig):
    rig.config.write_text(FED)
    rig.write(["user=u0"])
    rig.write(
        ["begin", "user=u0 team=red", "end", "begin", "user=u0 team=blue", "team=keyless", "end"],
        rig.logs / "feed.log",
    )
    rig.run_once()
    assert teams(rig.events()) == ["red"]
    assert [(letter.port, letter.event[0]["message"]) for letter in rig.dead_letters()] == [
        ("update", "team=keyless"),
        ("end", "end"),
    ]


def test_a_fed_table_survives_kill_9_in_step_with_its_source(rig, receiver):
    rig.config.write_text(FED.replace('type = "keep"', f'type = "http"\nurl = "{receiver.url}"'))
    for turn in range(3):
        rig.write(
            ["begin", *(f"user=u{n} team=t{turn}" for n in range(turn * 30_000, 100_000))],
            rig.logs / "feed.log",
        )
        rig.spawn()
        wait_until(lambda turn=turn: rig.spooled() == 0 and receiver.count >= turn and has_staged(rig))
        rig.write(["end"], rig.logs / "feed.log")
        rig.write(["user=u0"])
        wait_until(lambda turn=turn: receiver.count > turn)
        rig.signal(signal.SIGKILL)
    rig.command("run", "CONFIG", "--once")
    (rig.logs / "feed.log").unlink()
    rig.write([f"user=u{n}" for n in (29_999, 30_000, 99_999)])
    assert rig.command("run", "CONFIG", "--once").stderr.count("no file matches") == 1
    assert teams(receiver.events)[-3:] == ["t0", "t1", "t2"]


def has_staged(rig):
    return (rig.state / "reserve").exists() and rig.query("SELECT 1 FROM saved WHERE key = 'staged:0'")


def test_a_saved_table_of_another_shape_is_not_misread(rig, caplog):
    rig.config.write_text(FED)
    rig.write(["begin", "user=u0 team=red", "end"], rig.logs / "feed.log")
    rig.run_once()
    rig.config.write_text(
        FED.replace(
            'lookup_value_field = "team"', 'lookup_value_fields = ["site", "team"]\nwait_for_table = "0s"'
        )
    )
    rig.write(["user=u0"])
    rig.run_once()
    assert rig.events()[0].keys().isdisjoint(["site", "team"])
    assert "it starts empty" in caplog.text


def test_the_example(rig):
    shutil.copytree(EXAMPLE, rig.folder, dirs_exist_ok=True)
    events = list(map(json.loads, rig.command("run", "CONFIG", "--once").stdout.splitlines()))
    assert [(event["user"], event.get("team")) for event in events] == [
        ("u17", "checkout"),
        ("u23", "search"),
        ("u99", None),
    ]
    assert '"team":"checkout"' in rig.command("preview", "CONFIG").stdout.partition("sinks.")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "it has no table"),
        ({"ports": {"update": ["app"], "begin": ["app"]}}, "needs both begin and end"),
        ({"ports": {"updates": ["app"]}}, 'unknown port; did you mean "update"?'),
        ({"ports": {"update": ["app"]}, "expiration": "10m"}, 'add timestamp_field = "timestamp"'),
        ({"ports": {"update": ["app"]}, "expiration": "soon"}, "cannot read"),
        ({"ports": {"update": ["app"]}, "lookup_key_fields": ["a", "b"]}, "list as many fields in each"),
        ({"table_from": "uot"}, 'no sink "uot"; did you mean "out"?'),
        ({"table_from": "out"}, "is not a KV sink"),
    ],
)
def test_bad_options(rig, options, message):
    rig.configure(
        {"type": "given"}, {"type": "lookup", "key_fields": ["k"], "lookup_value_field": "v", **options}
    )
    assert message in "\n".join(rig.mistakes())
