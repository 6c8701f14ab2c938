import subprocess
import sys
from contextlib import closing

import pytest

import logferry
from logferry import HttpClient, Reject, RequestFailed, Retry, Secret
from logferry.testing import ConfigError, Harness
from support.receiver import Receiver

EVENTS = [{"n": 0}, {"n": 1}]


class Picky(logferry.HttpSink, name="picky"):
    def open(self, context):
        """It does not call super()."""

    def check(self):
        return ()

    def encode(self, batch):
        return batch.to_ndjson()

    def request_headers(self, url, body):
        return {"X-Signature": f"{url.path} {len(body)}"}

    def status_of(self, response):
        return {"exists": 200, "busy": 503}[response.json()["code"]]

    def judge(self, response, batch):
        return {index: Reject("refused", certain=True) for index in response.json()["refused"]}


class Unplanned(Picky, name="unplanned"):
    def plan(self, plan):
        """It does not call super()."""


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def client(receiver):
    with closing(HttpClient(f"{receiver.url}/api?key=k", token=Secret("t0ken"))) as client:
        yield client


def send(folder, receiver, *answers):
    answers = iter(answers)
    receiver.answer = lambda body: next(answers)
    harness = Harness(folder, [SimplePlugin()])
    harness.send({"type": "picky", "url": f"{receiver.url}/in"}, EVENTS)
    return [event for _, event in harness.dead_letters()]


class SimplePlugin:
    @logferry.hookimpl
    def logferry_components(self):
        return [Picky, Unplanned]


def test_a_sink_rejects_single_events_by_the_response(tmp_path, receiver):
    assert send(tmp_path, receiver, (200, {}, b'{"refused": [1]}')) == EVENTS[1:]
    assert [seen.headers["X-Signature"] for seen in receiver.requests] == ["/in 16"]


@pytest.mark.parametrize(
    "first",
    [(200, {}, b"<html>Sign in"), (200, {}, b"{}"), (503, {}, b"<html>"), (400, {}, b'{"code": "busy"}')],
)
def test_a_response_that_is_unreadable_or_means_busy_loses_nothing(tmp_path, receiver, first):
    assert send(tmp_path, receiver, first, (200, {}, b'{"refused": []}')) == []
    assert [seen.body.count(b"\n") for seen in receiver.requests] == [2, 2]


def test_a_failure_may_stand_for_success(tmp_path, receiver):
    assert send(tmp_path, receiver, (409, {}, b'{"code": "exists"}')) == []
    assert len(receiver.requests) == 1


def test_the_url_is_checked_though_a_sink_has_its_own_check(tmp_path):
    with pytest.raises(ConfigError, match="only after the host"):
        Harness(tmp_path, [SimplePlugin()]).send({"type": "picky", "url": "http://{host}/"}, [])


def test_a_plan_that_skips_the_inherited_one_is_named(tmp_path, receiver):
    with pytest.raises(Exception, match=r"must call super\(\)\.plan"):
        Harness(tmp_path, [SimplePlugin()]).send({"type": "unplanned", "url": receiver.url}, EVENTS)


def test_head_waits_for_no_body_and_leaves_later_requests_whole(client, receiver):
    receiver.answer = lambda body: (200, {}, b"1234")
    assert client.request("HEAD").header("Content-Length") == "4"
    assert client.request("PUT", body=b"x").body == client.get().body == b"1234"
    assert [(seen.method, seen.body) for seen in receiver.requests] == [
        ("HEAD", b""),
        ("PUT", b"x"),
        ("GET", b""),
    ]


def test_get_adds_a_path_and_parameters(client, receiver):
    receiver.answer = lambda body: (200, {}, b'{"items": []}')
    assert client.get("v1/é?a=1", {"after": "x&y", "none": None}).json() == {"items": []}
    client.get(f"{receiver.url}/next?page=2")
    paths = ["/api/v1/%C3%A9?key=k&a=1&after=x%26y", "/next?page=2"]
    assert [seen.path for seen in receiver.requests] == paths


def test_get_raises_for_a_failure_or_a_part(client, receiver):
    receiver.answer = lambda body: (429, {"Retry-After": 7}, b"")
    with pytest.raises(Retry) as raised:
        client.get()
    assert raised.value.after == 7
    receiver.answer = lambda body: (200, {}, b"1234")
    with pytest.raises(RequestFailed, match="over 3 bytes"):
        client.get(max_response_size=3)


def test_a_link_to_another_server_gets_no_credentials(client):
    with Receiver() as other, pytest.raises(ValueError, match="must not get the credentials"):
        client.get(other.url)
    assert other.requests == []


@pytest.mark.parametrize("headers", [{"X-App": "a\r\nX-Admin: 1"}, {"X\r\nY": "a"}])
def test_a_header_cannot_add_another(client, receiver, headers):
    with pytest.raises(ValueError, match="on one line"):
        client.request("POST", body=b"x", headers=headers)
    assert receiver.requests == []


def test_libcurl_is_loaded_only_for_a_client(tmp_path):
    config = tmp_path / "logferry.toml"
    config.write_text('[sources.a]\ntype = "stdin"\n[sinks.b]\ntype = "stdout"\ninputs = ["a"]\n')
    code = """
import pathlib, sys, logferry
from logferry.config import load_config
from logferry.config.registry import Registry
assert "logferry.api.http" not in sys.modules
load_config(pathlib.Path(sys.argv[1]), Registry())
from logferry import *
assert "pycurl" not in sys.modules
HttpClient("http://logs.example")
assert "pycurl" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, config], check=True)
