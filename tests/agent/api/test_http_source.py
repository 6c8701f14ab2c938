import gzip
import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
import trustme

import logferry
from logferry.api.serving.parsing import format_head
from support.rig import free_port, wait_until
from support.servers import program

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD = b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n"


class Hook(logferry.HttpSource, name="hook"):
    def open(self, context):
        super().open(context)
        self.context = context

    def decode(self, request):
        self.context.save(request.path, True)
        yield {"message": len(request.body) if request.path == "/size" else json.loads(request.body)}
        if request.path == "/away":
            raise logferry.Retry
        if request.path == "/bug":
            raise RuntimeError


class Site:
    def __init__(self, rig):
        self.rig, self.port = rig, free_port()
        rig.components.append(Hook)

    def configure(self, **options):
        self.rig.configure({"type": "hook", "listen": str(self.port), **options})

    def start(self, **options):
        self.configure(**options)
        self.rig.start()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def post(self, body, path="/", headers=None, method="POST"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as client:
            client.request(method, path, body, headers or {})
            return client.getresponse().status

    def exchange(self, data, send_size=1 << 20):
        """The status of each response."""
        with self.connect() as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for start in range(0, len(data), send_size):
                client.sendall(data[start : start + send_size])
                time.sleep(0.0002)
            client.shutdown(socket.SHUT_WR)
            return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", client.makefile("rb").read())))

    def curl(self, *options, scheme="http"):
        command = [program("curl"), "-so/dev/null", "-w%{http_code}", "-d1", *options]
        return int(
            subprocess.run([*command, f"{scheme}://127.0.0.1:{self.port}"], capture_output=True).stdout
        )


@pytest.fixture
def site(rig):
    return Site(rig)


def test_a_refused_request_keeps_nothing_and_stops_nothing(rig, site):
    site.start(max_body_size=1000, max_inflated_size=2000)
    assert [site.post(b"1", path) for path in ("/away", "/bug")] == [503, 500]
    assert site.post(b"{") == 400
    assert site.post(None, method="HEAD") == 405
    assert site.post(b"1" * 1001) == site.post([b"1" * 600] * 2) == 413
    assert site.post(b"1", headers={"Origin": "https://page.example"}) == 403
    assert site.post(b"1", headers={"Content-Encoding": "br"}) == 415
    assert site.post(b"1", headers={f"h{number}": "" for number in range(101)}) == 431
    for name, compress in (("gzip", gzip.compress), ("zstd", zstd.compress)):
        bodies = compress(b"1" * 2001), b"junk", compress(b"1")[:-2], compress(b"7")
        assert [site.post(body, headers={"Content-Encoding": name}) for body in bodies] == [
            413,
            400,
            400,
            200,
        ]
    rig.wait_for(2)
    assert rig.messages() == [7, 7]
    assert rig.query("SELECT key FROM saved") == [("/",)]


def test_a_token(site):
    site.start(token="s3cret-token")
    assert (site.curl(), site.curl("--oauth2-bearer", "wrong")) == (401, 403)
    assert site.curl("--oauth2-bearer", "s3cret-token") == site.curl("-u", "any:s3cret-token") == 200


def test_beyond_loopback_clients_must_authenticate(rig, site):
    site.configure(listen="0.0.0.0:8080")
    assert "set token or tls.client_ca_file" in rig.mistakes()[0]
    site.configure(listen="0.0.0.0:8080", token="s3cret-token")
    assert rig.mistakes() == []


def test_client_certificates(rig, site):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(rig.folder / "ca.pem")
    for name, issuer in (("own", authority), ("other", trustme.CA())):
        issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(rig.folder / name)
    site.start(tls={"cert_file": "own", "client_ca_file": "ca.pem"})
    choices = [], ["--cert", rig.folder / "other"], ["--cert", rig.folder / "own"]
    statuses = [site.curl("--cacert", rig.folder / "ca.pem", *each, scheme="https") for each in choices]
    assert statuses == [0, 0, 200]


def test_continue_upgrade_and_pipelining(rig, site):
    site.start()
    assert site.curl("--http2") == site.curl("--http1.0") == 200
    with site.connect() as client:
        client.sendall(b"POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
        assert b" 100 " in client.recv(1000)
        client.sendall(b"2" + HEAD % 1 + b"3" + HEAD % 2 + b"4")
        client.shutdown(socket.SHUT_WR)
        responses = client.makefile("rb").read()
    assert (responses.count(b" 200 "), responses.count(b" 400 ")) == (2, 1)
    rig.wait_for(4)
    assert rig.messages() == [1, 1, 2, 3]


POST = b"POST / HTTP/1.1\r\nHost: h\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
UPGRADE = POST + b"Connection: Upgrade\r\nUpgrade: h2c\r\n"


def test_requests_are_framed_alike_however_they_are_cut(rig, site):
    requests = [
        CHUNKED + b'2;a=b\r\n"a\r\n6\r\n"\r\n\r\n \r\n0\r\nTrailer: x\r\n\r\n',
        UPGRADE + b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n0\r\n\r\n",
        UPGRADE + b"Content-Length: 1 \r\n\r\n2",
        b"POST / HTTP/1.1\nHost: h\nEmpty:\nContent-Length: 1\n\n3",
        POST + b"Connection: close\r\nContent-Length: 1\r\n\r\n4",
    ]
    site.start()
    for size in (1, 7, 1000):
        assert site.exchange(b"".join(requests), size) == [200] * 5
    rig.wait_for(15)
    assert rig.messages() == ["a", 1, 2, 3, 4] * 3


def test_blanks_may_follow_a_chunks_size(rig, site):
    site.start()
    assert site.exchange(CHUNKED + b"1   \r\n1\r\n1\t;a=b\r\n2\r\n0 \r\n\r\n") == [200]
    rig.wait_for(1)
    assert rig.messages() == [12]


def test_bad_framing_is_refused_and_ends_the_connection(rig, site):
    refusals = {
        POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n1\r\n0\r\n\r\n": 400,
        UPGRADE + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n1\r\n1\r\n0\r\n\r\n": 400,
        POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n11": 400,
        POST + b"Content-Length: +1\r\n\r\n1": 400,
        POST + b"Content-Length: 0_1\r\n\r\n1": 400,
        POST + b"Content-Length : 1\r\n\r\n1": 400,
        POST + b"Host: other\r\nContent-Length: 1\r\n\r\n1": 400,
        POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n1\r\n1\r\n0\r\n\r\n": 501,
        POST + b"A: " + b"a" * 70_000 + b"\r\n\r\n": 431,
        CHUNKED + b"1\r\n11\r\n0\r\n\r\n": 400,
        CHUNKED + b"0 1\r\n1\r\n0\r\n\r\n": 400,
        CHUNKED + b"1\n1\n0\n\n": 400,
        CHUNKED + b"1\r\n1\r\n0\r\nA: " + b"a" * 200_000 + b"\r\n\r\n": 431,
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\n1": 400,
        b"POST /\r\n\r\n": 400,
        b"\x16\x03\x01": 400,
    }
    site.start()
    for request, status in refusals.items():
        assert site.exchange(request + HEAD % 1 + b"1") == [status], request[:100]
    assert rig.messages() == []


def test_a_response_header_cannot_start_another():
    with pytest.raises(ValueError, match="cannot send the header 'Location'"):
        format_head(200, (("Location", "/\r\nSet-Cookie: a"),), 0, True, 0)


def test_the_response_waits_for_the_commit(rig, site):
    rig.answer = lambda name, batch: {0: logferry.Retry("down")}
    site.start()
    assert site.post(b"1") == 200
    assert rig.spooled() == 1


@pytest.mark.parametrize("sent", [1, 90_000])
def test_stalled_uploads_lock_no_client_out(site, sent):
    site.start(max_body_size=100_000)
    with ExitStack() as stack:
        for _ in range(300):
            with suppress(ConnectionError):
                stack.enter_context(site.connect()).sendall(HEAD % 100_000 + b"x" * sent)
        assert site.post(b"1") == site.post(b"x" * 100_000, "/size") == 200
        wait_until(lambda: sum(thread.name == "http client" for thread in threading.enumerate()) <= 128)


def test_uploads_that_wait_for_memory_lock_no_client_out(site):
    site.start(max_body_size="1MB", max_connections=64)

    def stall(client):
        with suppress(OSError):
            client.sendall(HEAD % 10**6 + b"x" * 900_000)

    with ExitStack() as stack:
        for _ in range(200):
            threading.Thread(target=stall, args=[stack.enter_context(site.connect())], daemon=True).start()
        assert site.post(b"x" * 10**6, "/size") == site.post(b"1") == 200


def test_more_uploads_than_fit_in_memory_take_turns(rig, site):
    site.start(max_body_size="1MB")
    with ThreadPoolExecutor(24) as pool:
        assert set(pool.map(lambda _: site.post(b"x" * 10**6, "/size"), range(24))) == {200}


def test_the_socket_survives_a_reload(rig, site):
    def listening():
        with open("/proc/net/tcp") as table:
            rows = map(str.split, table)
            return [row[9] for row in rows if row[1].endswith(f":{site.port:04X}") and row[3] == "0A"]

    site.start()
    inodes = listening()
    site.configure(token="s3cret-token")
    assert rig.reload() == []
    assert site.post(b"1") == 401
    assert inodes and listening() == inodes


def test_nothing_is_imported_until_it_is_used():
    code = "import sys, logferry; assert not {'httptools', 'logferry.api.http_source'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
