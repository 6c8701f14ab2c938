import base64
import json
import socket
import sys
import threading
import time
from contextlib import closing

import pytest

from logferry import Batch, HttpClient, Reject, RequestFailed, Retry, TooLarge
from support.receiver import Receiver
from support.rig import free_port, numbered
from support.servers import listening

EVENTS = Batch([{"message": "é"}, {"n": 1}])


def test_ndjson_on_one_connection(sink, receiver):
    receiver.answer = lambda body: (200, {}, b'{"ok": true}')
    http = sink(f"{receiver.url}/in?key=a%20b", headers={"X-Tenant": "blue"})
    http.send(EVENTS)
    http.send(EVENTS)
    first, second = receiver.requests
    assert (first.method, first.path, first.body) == (
        "POST",
        "/in?key=a%20b",
        '{"message":"é"}\n{"n":1}\n'.encode(),
    )
    assert (first.headers["Content-Type"], first.headers["X-Tenant"]) == ("application/x-ndjson", "blue")
    assert first.client_port == second.client_port


def test_a_gzipped_json_array(sink, receiver):
    sink(
        receiver.url,
        format="json_array",
        compression="gzip",
        method="PUT",
        headers={"content-type": "text/json"},
    ).send(EVENTS)
    (seen,) = receiver.requests
    assert (seen.method, seen.headers["Content-Encoding"]) == ("PUT", "gzip")
    assert (seen.headers.get_all("Content-Type"), json.loads(seen.body)) == (["text/json"], list(EVENTS))


def test_credentials(sink, receiver):
    sink(receiver.url, token="t0ken\n").send(EVENTS)
    sink(receiver.url, username="me", password="pä:ss").send(EVENTS)
    sink(receiver.url.replace("//", "//me:p%C3%A4%3Ass@")).send(EVENTS)
    basic = "Basic " + base64.b64encode("me:pä:ss".encode()).decode()
    assert [seen.headers["Authorization"] for seen in receiver.requests] == ["Bearer t0ken", basic, basic]


@pytest.mark.parametrize(
    ("status", "advice"),
    [(0, "no answer"), (401, "check the credentials"), (403, "rights"), (404, "check the URL")],
)
def test_a_failure_comes_with_advice(sink, receiver, status, advice):
    receiver.answer = lambda body: status
    with pytest.raises(Retry, match=advice):
        sink(receiver.url).send(EVENTS)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("header", "least", "most"), [("7", 7, 7), ("soon", 0, 0), ("Fri, 31 Dec 2100 23:59:59 GMT", 600, 1e10)]
)
def test_retry_after(sink, receiver, header, least, most):
    receiver.answer = lambda body: (429, {"Retry-After": header}, b"")
    with pytest.raises(Retry) as raised:
        sink(receiver.url).send(EVENTS)
    assert least <= raised.value.after <= most


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(sink, receiver, status):
    with Receiver() as elsewhere:
        receiver.answer = lambda body: (status, {"Location": elsewhere.url}, b"")
        with pytest.raises(Retry, match="redirects are not followed"):
            sink(receiver.url).send(EVENTS)
        assert elsewhere.requests == []


def test_a_silent_server_times_out(sink):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(RequestFailed, match="timed out, with no progress for 100ms"):
            sink(f"http://{address}", timeout="100ms").send(EVENTS)
        with pytest.raises(Retry, match="check the URL") as in_handshake:
            sink(f"https://{address}", timeout="100ms").send(EVENTS)
    assert type(in_handshake.value) is Retry


def test_a_slow_link_is_not_cut_off_while_the_sockets_buffer_drains(sink):
    events = Batch([{"message": "x" * 1_000_000}])

    def read_slowly(server):
        with server.accept()[0] as connection:
            while (part := connection.recv(16_000)) and not part.endswith(b"}\n"):
                time.sleep(0.025)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_000)
        threading.Thread(target=read_slowly, args=[server], daemon=True).start()
        with pytest.raises(TooLarge):
            sink(f"http://127.0.0.1:{server.getsockname()[1]}", timeout="500ms").send(events)


@pytest.mark.parametrize(("status", "verdict"), [(200, RequestFailed), (413, TooLarge)])
def test_a_response_before_the_body_was_taken(sink, status, verdict):
    done = threading.Event()

    def answer_early(server):
        with server.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)
            done.wait(10)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_early, args=[server], daemon=True).start()
        with pytest.raises(verdict):
            sink(f"http://127.0.0.1:{server.getsockname()[1]}", timeout="500ms").send(
                Batch([{"message": "x" * (16 << 20)}])
            )
        done.set()


def test_a_large_body_is_sent_at_once_and_not_kept(receiver):
    body = bytes(2 << 20)
    references = sys.getrefcount(body)
    with closing(HttpClient(receiver.url)) as client:
        client.request("POST", client.url, body, {})
        assert sys.getrefcount(body) == references
    (seen,) = receiver.requests
    assert (seen.body == body, seen.headers["Expect"]) == (True, None)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("", "/"),
        ("?a=1#top", "/?a=1"),
        ("/a/../b//./c%2Fd?e=%2f&f=+", "/a/../b//./c%2Fd?e=%2f&f=+"),
        ("/é[1-3]?q=100%", "/%C3%A9%5B1-3%5D?q=100%25"),
    ],
)
def test_the_target_is_sent_as_written(sink, receiver, written, sent):
    sink(receiver.url + written).send(EVENTS)
    assert [seen.path for seen in receiver.requests] == [sent]


@pytest.mark.parametrize(
    "url", ["ftp://logs.example/", "logs.example", "http://", "http://a:99999", "http://a\\@b", "http://a/ b"]
)
def test_check_refuses_what_is_no_http_url(rig, url):
    rig.configure(sink={"type": "http", "url": url})
    assert "not an HTTP URL" in rig.mistakes()[0]


def test_an_empty_header_is_sent_and_a_configured_cookie_joins_the_servers(sink, receiver):
    receiver.answer = lambda body: (200, {"Set-Cookie": "node=7"}, b"")
    http = sink(receiver.url, headers={"X-Empty": "", "Cookie": "mine=1"})
    http.send(EVENTS)
    http.send(EVENTS)
    headers = receiver.requests[1].headers
    assert (headers["X-Empty"], headers.get_all("Cookie")) == ("", ["node=7; mine=1"])


def test_a_shards_cookie_does_not_go_to_another_port(rig, receiver):
    receiver.answer = lambda body: (200, {"Set-Cookie": "node=7"}, b"")
    with Receiver() as other:
        rig.configure(sink={"type": "http", "url": [receiver.url, other.url], "shard_key": "message"})
        with closing(rig.load().graph.nodes["out"].component) as http:
            http.open(None)
            for url in [receiver.url, other.url] * 2:
                http.send_to(url, EVENTS)
    assert [seen.headers["Cookie"] for seen in receiver.requests] == [None, "node=7"]
    assert [seen.headers["Cookie"] for seen in other.requests] == [None, None]


def test_a_huge_response_is_not_read(sink, receiver):
    receiver.answer = lambda body: (200, {}, bytes(1 << 20))
    http = sink(receiver.url)
    http.send(EVENTS)
    http.send(EVENTS)
    assert receiver.count == 4


def test_a_response_that_quotes_secrets_is_redacted(sink, receiver):
    receiver.answer = lambda body: (400, {}, b"bad s3cret-a, key s3cret-b, s3cret-c at /hook/s3cret-d")
    with pytest.raises(Reject) as raised:
        sink(
            f"{receiver.url}/hook/s3cret-d?key=s3cret-b", token="s3cret-a", headers={"X-Key": "s3cret-c"}
        ).send(EVENTS)
    assert "s3cret" not in str(raised.value)


def test_nginx_with_a_small_body_limit_gets_everything(rig, receiver):
    port = free_port()
    temporary = " ".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (rig.folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}"
        f"server {{ listen 127.0.0.1:{port}; client_max_body_size 100k; "
        f"location / {{ proxy_pass {receiver.url}; }} }} }}"
    )
    rig.write(numbered(0, 30_000, width=100))
    rig.configure(sink={"type": "http", "url": f"http://127.0.0.1:{port}/"})
    with listening(port, "nginx", "-p", rig.folder, "-c", "nginx.conf", "-e", "nginx.log"):
        assert rig.run_once() == (True, 0)
    assert receiver.messages == numbered(0, 30_000, width=100)


def test_secrets_are_redacted_however_they_are_spelled(sink, receiver):
    receiver.answer = lambda body: (400, {}, rb"q%2Bs3cret, q+s3cret, a\/s3cret, hook s3cret-path")
    with pytest.raises(Reject) as raised:
        sink(f"{receiver.url}/v1/s3cret-path/in?key=q%2Bs3cret", headers={"X-Key": "a/s3cret"}).send(EVENTS)
    assert "s3cret" not in str(raised.value)


def test_a_response_that_drips_is_cut_off(sink, receiver):
    def drip(body):
        receiver.current.wfile.write(b"HTTP/1.1 503 Busy\r\nContent-Length: 1000\r\n\r\n")
        for _ in range(1000):
            receiver.current.wfile.write(b".")
            time.sleep(0.02)

    receiver.answer = drip
    with pytest.raises(Retry, match=r"503 \(\.{1,100}\)"):
        sink(receiver.url, timeout="500ms").send(EVENTS)
