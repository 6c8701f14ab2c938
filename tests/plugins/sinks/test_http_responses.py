"""What each sink that speaks HTTP makes of a response."""

import json
import logging
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from logferry import Batch, NotFound, Reject, RequestFailed, Retry, TooLarge
from support.destinations import reply
from support.rig import free_port

EVENT = Batch([{"message": "a"}])
OPTIONS = {
    "http": {},
    "elasticsearch": {"index": "logs"},
    "otlp": {},
    "splunk_hec": {"token": "t0ken"},
    "splunk_kv": {"collection": "c", "lookup_fields": ["message"]},
    "sls": {"project": "own", "logstore": "main", "access_key_id": "key-id", "access_key_secret": "s3cret"},
}
PROTOCOLS = [kind for kind in OPTIONS if kind != "http"]
every_sink = pytest.mark.parametrize("kind", OPTIONS)


@pytest.fixture
def opened(rig, receiver):
    """Opens a sink. The function that it returns sends one event, and gives the verdict or None."""
    sinks = []

    def open_sink(kind, url=receiver.url, **options):
        address = {"endpoint" if kind == "sls" else "url": url}
        rig.configure(sink={"type": kind, **address, **OPTIONS[kind], **options})
        sink = rig.load().graph.nodes["out"].component
        sink.open(SimpleNamespace(log=logging.getLogger("sink"), name="out", state_dir=rig.folder))
        sinks.append(sink)

        def send():
            (destination,) = sink.route(EVENT)
            try:
                return (sink.send_to(destination.address, EVENT) or {}).get(0)
            except (Retry, Reject) as verdict:
                return verdict

        return send

    yield open_sink
    for sink in sinks:
        sink.close()


def writes(receiver, start, endlessly=b""):
    """Makes the receiver write raw bytes, and then drop the connection."""

    def answer(body):
        connection = receiver.current.wfile
        connection.write(start)
        while endlessly:
            connection.write(endlessly)
            time.sleep(0.01)
        return 0

    receiver.answer = answer


@every_sink
def test_what_each_status_means(opened, receiver, kind):
    wanted = {
        **dict.fromkeys((200, 202, 204), type(None)),
        **dict.fromkeys((0, 403, 408, 500, 502, 504), RequestFailed),
        **dict.fromkeys((302, 401, 405, 429, 501, 503, 507), Retry),
        400: Reject,
        404: NotFound,
        413: TooLarge,
        422: Reject,
    }
    send, found = opened(kind), {}
    for status in wanted:
        receiver.answer = lambda body, status=status: status
        found[status] = type(send())
    assert found == wanted


@every_sink
def test_a_refused_connection_and_a_failed_handshake_are_outages(opened, receiver, kind):
    refused = opened(kind, f"http://127.0.0.1:{free_port()}")()
    assert (type(refused), "Connection refused" in str(refused)) == (Retry, True)
    assert type(opened(kind, f"https://127.0.0.1:{receiver.port}", timeout="200ms")()) is Retry


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_a_sign_in_page_is_no_delivery(opened, receiver, kind):
    send = opened(kind)
    for page in (b"<html>Sign in</html>", b"\n<!DOCTYPE html>" + b"h" * 99, b'{"error": "sign in"}', b"hi"):
        receiver.answer = lambda body, page=page: (200, {}, page)
        assert type(send()) is Retry, page


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_a_2xx_whose_body_never_comes_is_not_an_empty_one(opened, receiver, kind):
    writes(receiver, b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n")
    assert type(opened(kind)()) is RequestFailed


@every_sink
def test_an_interim_response_is_not_the_answer(opened, receiver, kind):
    interim = b"HTTP/1.1 102 Processing\r\nRetry-After: 9\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n"
    send = opened(kind)
    writes(receiver, interim + b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n")
    assert (type(verdict := send()), verdict.after) == (Retry, 0)
    writes(receiver, interim + b"HTTP/1.1 204 No Content\r\n\r\n")
    assert send() is None
    writes(receiver, interim)
    assert type(send()) is RequestFailed


@every_sink
@pytest.mark.parametrize(
    ("start", "endlessly"),
    [(b"HTTP/1.1 200 OK\r\nX: ", b"a"), (b"", b"HTTP/1.1 102 Processing\r\n\r\n")],
    ids=["header", "interim"],
)
def test_a_response_that_never_ends_times_out(opened, receiver, kind, start, endlessly):
    writes(receiver, start, endlessly)
    verdict = opened(kind, timeout="100ms")()
    assert (type(verdict), "timed out" in str(verdict)) == (RequestFailed, True)


@every_sink
def test_a_2xx_whose_headers_are_cut_short_is_no_delivery(opened, receiver, kind):
    writes(receiver, b"HTTP/1.1 200 OK\r\nServer: x\r\n")
    assert type(opened(kind)()) is RequestFailed


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("http", "/base/"),
        ("elasticsearch", "/base/_bulk"),
        ("otlp", "/base/v1/logs"),
        ("splunk_hec", "/base/services/collector/event"),
        ("splunk_kv", "/base/servicesNS/nobody/search/storage/collections/data/c/batch_save"),
        ("sls", "/logstores/main/shards/lb"),
    ],
)
def test_the_query_is_kept(opened, receiver, kind, path):
    assert opened(kind, f"{receiver.url}/base/?pipeline=a%20b&to=/")() is None
    sent = [urlsplit(seen.path.partition("&filter_path=")[0])[2:4] for seen in receiver.requests]
    assert sent == [(path, "pipeline=a%20b&to=/")]


@every_sink
def test_cookies_go_back(opened, receiver, kind):
    # SLS adds the project to the Host header, which needs a name.
    send = opened(kind, f"http://localhost:{receiver.port}")
    for cookie in ("node=7; Path=/", "node=; Path=/; Max-Age=0", "other=1"):
        receiver.answer = lambda body, cookie=cookie: (200, {"Set-Cookie": cookie}, b"")
        assert send() is None
    assert [seen.headers["Cookie"] for seen in receiver.requests] == [None, "node=7", None]


@pytest.mark.parametrize("kind", ["http", "otlp"])
def test_zstd(opened, receiver, kind):
    assert opened(kind, compression="zstd")() is None
    (seen,) = receiver.requests
    assert (seen.headers["Content-Encoding"], b"a" in seen.body) == ("zstd", True)


def bulk_item(status, error_type):
    return {"errors": True, "items": [{"create": {"status": status, "error": {"type": error_type}}}]}


@pytest.mark.parametrize(
    ("kind", "status", "document", "verdict"),
    [
        ("splunk_hec", 200, {"code": 0}, None),
        ("splunk_hec", 200, {"code": 24}, None),
        ("splunk_hec", 200, {"ackId": 0}, None),
        ("splunk_hec", 200, {"code": 4}, Retry),
        ("splunk_hec", 200, {"code": 17}, Retry),
        ("splunk_hec", 200, {"code": [0]}, Retry),
        ("splunk_hec", 403, {"code": 4}, Retry),
        ("splunk_hec", 500, {"code": 8}, RequestFailed),
        ("elasticsearch", 200, {"errors": False}, None),
        ("elasticsearch", 200, {"errors": True}, Retry),
        ("elasticsearch", 403, {"error": {"type": "security_exception"}}, Retry),
        ("elasticsearch", 200, bulk_item(403, "cluster_block_exception"), Retry),
        ("elasticsearch", 200, bulk_item(400, "index_closed_exception"), Retry),
        ("elasticsearch", 200, bulk_item(500, "null_pointer_exception"), RequestFailed),
        ("otlp", 200, {}, None),
        ("otlp", 200, {"partialSuccess": {}}, None),
        ("otlp", 200, {"partialSuccess": {"rejectedLogRecords": "1"}}, Reject),
        ("splunk_kv", 200, ["key"], None),
        ("sls", 403, {"errorCode": "WriteQuotaExceed"}, Retry),
        ("sls", 403, {"errorCode": "Unauthorized"}, Retry),
        ("sls", 200, {"errorCode": "Unauthorized"}, Retry),
    ],
    ids=str,
)
def test_a_protocols_own_codes(opened, receiver, kind, status, document, verdict):
    receiver.answer = lambda body: reply(status, document)
    assert type(opened(kind)()) is (verdict or type(None))


@pytest.mark.parametrize(
    ("poll", "said"),
    [
        (reply(500, {"acks": {"1": True}}), "the last poll failed"),
        (reply(200, {"acks": []}), "not a list of acknowledgements"),
        (reply(403, {"code": 1}), "cannot poll"),
    ],
)
def test_a_failed_poll_of_hec_is_no_acknowledgement(opened, receiver, poll, said):
    receiver.answer = lambda body: poll if "acks" in json.loads(body) else reply(200, {"code": 0, "ackId": 1})
    verdict = opened("splunk_hec", acknowledgements=True, ack_timeout="10ms")()
    assert (type(verdict), said in str(verdict)) == (Retry, True)
