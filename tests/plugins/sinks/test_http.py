import base64
import json
import ssl
import time
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import pytest
import trustme

from logferry import Batch, NotFound, Reject, Retry, TooLarge
from support.receiver import Receiver
from support.rig import free_port, numbered
from support.servers import listening

EVENTS = Batch([{"message": "é"}, {"n": 1}])


@pytest.fixture
def sink(rig):
    opened = []

    def make(url, **options):
        rig.configure(sink={"type": "http", "url": url, **options})
        opened.append(rig.load().graph.nodes["out"].component)
        opened[-1].open(None)
        component = opened[-1]
        return SimpleNamespace(send=lambda events: component.send_to(url, events))

    yield make
    for component in opened:
        component.close()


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
    ("status", "verdict", "advice"),
    [
        *[(status, Retry, "") for status in (408, 429, 500, 503)],
        (0, Retry, "no answer"),
        (401, Retry, "check the credentials"),
        (403, Retry, "rights"),
        (404, NotFound, "check the URL"),
        (400, Reject, "400"),
        (422, Reject, "422"),
        (413, TooLarge, "413"),
    ],
)
def test_what_a_status_means(sink, receiver, status, verdict, advice):
    receiver.answer = lambda body: status
    with pytest.raises(verdict) as raised:
        sink(receiver.url).send(EVENTS)
    assert type(raised.value) is verdict
    assert advice in str(raised.value)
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


def test_a_silent_server_times_out_and_a_closed_port_is_an_outage(sink, receiver):
    receiver.answer = lambda body: time.sleep(1) or 200
    with pytest.raises(Retry, match="timed out"):
        sink(receiver.url, timeout="100ms").send(EVENTS)
    with pytest.raises(Retry, match="Connection refused"):
        sink(f"http://127.0.0.1:{free_port()}").send(EVENTS)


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


@pytest.fixture
def authority(rig):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(rig.folder / "ca.pem")
    return authority


def secure_receiver(authority, host="127.0.0.1", verify_mode=ssl.CERT_NONE):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = verify_mode
    return Receiver(context)


def test_shards_load_the_authorities_once_and_each_is_verified(rig, authority, receiver):
    with (
        secure_receiver(authority) as secure,
        secure_receiver(authority, "other.example") as impostor,
        mock.patch("ssl.create_default_context", wraps=ssl.create_default_context) as load,
    ):
        sound = [receiver.url, f"{secure.url}/1", f"{secure.url}/2"]
        options = {"url": [*sound, impostor.url], "shard_key": "message", "tls": {"ca_file": "ca.pem"}}
        rig.configure(sink={"type": "http", **options})
        with closing(rig.load().graph.nodes["out"].component) as http:
            load.reset_mock()
            http.open(None)
            for url in sound:
                http.send_to(url, EVENTS)
            with pytest.raises(Retry, match="certificate is not trusted"):
                http.send_to(impostor.url, EVENTS)
        assert (load.call_count, receiver.count, secure.count, impostor.count) == (1, 2, 4, 0)


def test_tls_is_verified_by_default(sink, authority):
    with secure_receiver(authority) as receiver, secure_receiver(authority, "other.example") as impostor:
        for refused in (sink(receiver.url), sink(impostor.url, tls={"ca_file": "ca.pem"})):
            with pytest.raises(Retry, match="certificate is not trusted"):
                refused.send(EVENTS)
        assert receiver.count == impostor.count == 0
        sink(receiver.url, tls={"ca_file": "ca.pem"}).send(EVENTS)
        sink(impostor.url, tls={"verify": False}).send(EVENTS)
        assert receiver.count == impostor.count == 2


def test_a_client_certificate(rig, sink, authority):
    client = authority.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(rig.folder / "client.pem")
    client.private_key_pem.write_to_path(rig.folder / "client.key")
    with secure_receiver(authority, verify_mode=ssl.CERT_REQUIRED) as receiver:
        with pytest.raises(Retry):
            sink(receiver.url, tls={"ca_file": "ca.pem"}).send(EVENTS)
        sink(
            receiver.url, tls={"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
        ).send(EVENTS)
        assert receiver.count == 2


def test_check_reads_the_certificates(rig):
    (rig.folder / "ca.pem").write_text("not a certificate")
    for name, message in (("ca.pem", "must be PEM"), ("missing.pem", "cannot read")):
        rig.configure(sink={"type": "http", "url": "https://127.0.0.1/", "tls": {"ca_file": name}})
        assert message in rig.mistakes()[0]


def test_proxy_variables_with_a_real_proxy(rig, sink, receiver, authority, monkeypatch):
    port = free_port()
    (rig.folder / "proxy.conf").write_text(
        f"Port {port}\nListen 127.0.0.1\nBasicAuth me secret\nLogLevel Critical\n"
    )
    for scheme in ("http", "HTTPS"):
        monkeypatch.setenv(
            f"{scheme}_{'proxy' if scheme.islower() else 'PROXY'}", f"me:secret@127.0.0.1:{port}"
        )
    with secure_receiver(authority) as secure:
        tunnelled = sink(secure.url, tls={"ca_file": "ca.pem"})
        with pytest.raises(Retry, match="through the proxy"):
            tunnelled.send(EVENTS)
        with listening(port, "tinyproxy", "-d", "-c", rig.folder / "proxy.conf"):
            tunnelled.send(EVENTS)
            sink(receiver.url).send(EVENTS)
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            sink(receiver.url).send(EVENTS)
        assert secure.count == 2
    assert ["Via" in seen.headers for seen in receiver.requests] == [True, False]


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
