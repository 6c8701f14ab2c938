import json
import signal

import pytest

import logferry
from support.rig import wait_until

SECRET = "hunter/2+x"


@pytest.mark.parametrize("saved", [b"s3cret", b"s3cret\n", b"\xef\xbb\xbfs3cret\r\n"])
@pytest.mark.parametrize("written", ["${file:token}", "${credential:token}"])
def test_a_secret_comes_from_a_file_as_people_save_it(rig, receiver, monkeypatch, saved, written):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(rig.folder))
    (rig.folder / "token").write_bytes(saved)
    rig.configure(sink={"type": "http", "url": receiver.url, "headers": {"X-Key": f"key {written}!"}})
    rig.write(["a"])
    assert rig.run_once().ok
    assert receiver.requests[0].headers["X-Key"] == "key s3cret!"


@pytest.mark.parametrize(
    ("written", "saved", "cause"),
    [
        ("${file:token}", None, "No such file"),
        ("${file:token}", b"\n", "it is empty"),
        ("${file:token}", "s3cret".encode("utf-16"), "not UTF-8"),
        ("${file:/dev/zero}", None, "over 1 MiB"),
        ("${credential:token}", None, "LoadCredential=token"),
        ("${vault:token}", None, "${file:PATH}"),
    ],
)
def test_a_secret_that_cannot_be_had_is_a_mistake(rig, monkeypatch, written, saved, cause):
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    if saved:
        (rig.folder / "token").write_bytes(saved)
    rig.configure(sink={"type": "http", "url": "http://127.0.0.1:1", "token": written})
    (mistake,) = rig.mistakes()
    assert "sinks.out.token" in mistake and cause in mistake


@pytest.mark.parametrize(
    "sink",
    [
        {"type": "http", "token": "${file:token}"},
        {"type": "http", "url": "/in?key=${file:token}"},
        {"type": "splunk_hec", "token": "${file:token}"},
        {"type": "elasticsearch", "index": "logs", "api_key": "${file:token}"},
    ],
    ids=["token", "url", "splunk_hec", "elasticsearch"],
)
def test_a_refused_secret_is_read_again(rig, receiver, sink):
    def answer(body):
        if "fresh" not in receiver.current.path + str(receiver.current.headers):
            return 401
        return (
            200,
            {},
            json.dumps({"code": 0, "errors": False, "items": [{"create": {"status": 201}}]}).encode(),
        )

    receiver.answer = answer
    (rig.folder / "token").write_text("stale\n")
    rig.configure(sink=sink | {"url": receiver.url + sink.get("url", "")})
    rig.write(["a"])
    rig.start()
    wait_until(lambda: receiver.requests)
    (rig.folder / "token").write_text("fresh\n")
    wait_until(lambda: receiver.requests[-1].status == 200)
    assert rig.stop().ok and rig.spooled() == 0


def test_a_plugin_that_quotes_its_secret_leaves_none_in_a_dead_letter(rig):
    class Careless(logferry.Transform, name="careless"):
        key: logferry.Secret

        def process(self, event):
            raise ValueError(f"{'x' * 480} {self.key.reveal()} failed")

    rig.components.append(Careless)
    rig.transform([{"a": 1}], {"type": "careless", "key": SECRET})
    assert rig.dead_letters()[0].reason.endswith("x *** fai")


def test_no_command_shows_a_secret(rig, receiver, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    (rig.folder / "steps.py").write_text(
        "import os, urllib.parse\n"
        "def process(event):\n"
        "    if event['message'] == 'bad':\n"
        "        raise KeyError(urllib.parse.quote(os.environ['TOKEN'], ''))\n"
        "    return event\n"
    )
    receiver.answer = lambda body: (401, {}, f"unknown token {SECRET}".encode())
    sink = {"type": "http", "url": receiver.url, "token": "${TOKEN}"}
    rig.configure({}, {"type": "python", "file": "steps.py"}, sink=sink)
    rig.write(["good", "bad"])
    rig.spawn_and_wait()
    wait_until(lambda: "answered 401" in rig.said() and rig.dead_letters())
    commands = [
        ["top", "--interval=0.1"],
        ["dead-letters", "show"],
        ["preview"],
        ["preview", "--json"],
        ["graph"],
    ]
    results = [rig.command(*command, "CONFIG") for command in commands]
    rig.signal(signal.SIGTERM)
    outputs = [rig.said(), *(result.stdout + result.stderr for result in results)]
    assert [("***" in text, "hunter" in text) for text in outputs] == [(True, False)] * 5 + [(False, False)]


def test_a_variable_that_is_named_as_a_secret_is_one(rig, monkeypatch):
    monkeypatch.setenv("TK", SECRET)
    (rig.folder / "steps.py").write_text("def process(event, key):\n    return event[key]\n")
    rig.transform([{}], {"type": "python", "file": "steps.py", "arguments": {"key": "${TK}"}})
    assert rig.dead_letters()[0].reason == "steps.py:2: KeyError: '***'"
    rig.configure(sink={"type": "http", "url": "http://127.0.0.1:1", "token": "$TK"})
    assert "in braces" in rig.mistakes()[0]
