import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from logferry import Batch, Fatal, HttpError, HttpReply, HttpRequest
from logferry.api.serving import inbox
from support.rig import wait_until


class Source:
    """An inbox with its feed. It runs on the test's thread until its queue is empty."""

    def __init__(self, pool):
        self.pool, self.stopping, self.emitted, self.commits = pool, False, [], []
        self.context = SimpleNamespace(has_staged=False)
        self.inbox = inbox.Inbox(self, self.context, self.decode)

    def post(self, text):
        count = len(self.inbox._queue)
        outcome = self.pool.submit(self.inbox.submit, request(text))
        wait_until(lambda: len(self.inbox._queue) > count)
        return outcome

    def decode(self, request):
        text = request.body.decode()
        if text == "fatal":
            raise Fatal(text)
        self.context.has_staged |= text == "saves"
        return HttpError(400, text) if text == "bad" else (Batch([{"message": text}]), HttpReply(body=text))

    def emit(self, events, on_commit):
        self.emitted.append(events.values("message"))
        self.commits.append(on_commit)
        self.context.has_staged = False

    def commit(self):
        while self.commits:
            self.commits.pop(0)()

    def ready(self, timeout):
        return True

    def wait(self, seconds):
        self.stopping = True

    def wake(self):
        pass


def request(text):
    return HttpRequest("POST", "/", {}, {}, "127.0.0.1", text.encode())


@pytest.fixture
def source(monkeypatch):
    monkeypatch.setattr(inbox, "MAX_JOINING_TIME", 60)
    with ThreadPoolExecutor(8) as pool:
        source = Source(pool)
        yield source
        source.commit()


def test_waiting_requests_share_a_batch_and_keep_their_own_replies(source):
    first, bad, last = map(source.post, ["a", "bad", "b"])
    source.inbox.run()
    assert source.emitted == [["a", "b"]]
    assert bad.result().status == 400
    assert not first.done() and not last.done()
    source.commit()
    assert (first.result().body, last.result().body) == ("a", "b")


@pytest.mark.parametrize("text", ["saves", "x" * inbox.MAX_JOINED_SIZE], ids=["saves", "large"])
def test_a_request_that_saves_or_is_large_ends_its_batch(source, text):
    for each in ("a", text, "b"):
        source.post(each)
    source.inbox.run()
    assert source.emitted == [["a", text], ["b"]]


def test_a_source_that_fails_refuses_what_it_has_not_emitted(source):
    outcomes = list(map(source.post, ["a", "fatal", "b"]))
    with pytest.raises(Fatal):
        source.inbox.run()
    assert [outcome.result(5).status for outcome in outcomes] == [503] * 3
    assert source.emitted == []


def test_a_stopping_source_refuses_only_what_it_has_not_emitted(source):
    def wake():
        """The source emits the request and stops, before the request's own thread goes on."""
        source.inbox.run()
        threading.Timer(0.05, source.commit).start()

    source.wake, source.inbox._is_idle = wake, True
    assert source.inbox.submit(request("a")).status == 200
    source.wake = lambda: None
    assert source.inbox.submit(request("b")).status == 503
    assert source.emitted == [["a"]]
