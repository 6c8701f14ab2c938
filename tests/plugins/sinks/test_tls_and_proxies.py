import ssl
import subprocess
from contextlib import closing, nullcontext

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from logferry import Batch, Retry
from support.receiver import Receiver
from support.rig import free_port
from support.servers import listening, program

EVENTS = Batch([{"message": "é"}, {"n": 1}])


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


def test_each_shard_is_verified(rig, authority, receiver):
    with (
        secure_receiver(authority) as secure,
        secure_receiver(authority, "other.example") as impostor,
    ):
        sound = [receiver.url, f"{secure.url}/1", f"{secure.url}/2"]
        options = {"url": [*sound, impostor.url], "shard_key": "message", "tls": {"ca_file": "ca.pem"}}
        rig.configure(sink={"type": "http", **options})
        with closing(rig.load().graph.nodes["out"].component) as http:
            http.open(None)
            for url in sound:
                http.send_to(url, EVENTS)
            with pytest.raises(Retry, match="certificate is not trusted"):
                http.send_to(impostor.url, EVENTS)
        assert (receiver.count, secure.count, impostor.count) == (2, 4, 0)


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


def test_an_encrypted_key_in_the_certificates_file(rig, sink, authority):
    client = authority.issue_cert("client.example")
    key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption("pässword".encode()),
    )
    (rig.folder / "clé.pem").write_bytes(client.cert_chain_pems[0].bytes() + key)
    with secure_receiver(authority, verify_mode=ssl.CERT_REQUIRED) as receiver:
        tls = {"ca_file": "ca.pem", "cert_file": "clé.pem", "key_password": "pässword"}
        sink(receiver.url, tls=tls).send(EVENTS)
        assert receiver.count == 2


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_openssls_variables_name_the_authorities_unless_ca_file_does(
    rig, sink, authority, monkeypatch, variable
):
    subprocess.run([program("openssl"), "rehash", rig.folder], check=True)
    monkeypatch.setenv(variable, str(rig.folder / "ca.pem" if variable == "SSL_CERT_FILE" else rig.folder))
    trustme.CA().cert_pem.write_to_path(rig.folder / "other.pem")
    with secure_receiver(authority) as receiver:
        sink(receiver.url).send(EVENTS)
        with pytest.raises(Retry, match="certificate is not trusted") as raised:
            sink(receiver.url, tls={"ca_file": "other.pem"}).send(EVENTS)
        assert (receiver.count, type(raised.value)) == (2, Retry)


@pytest.fixture
def issue(rig):
    """Loads a TLS server with a plain certificate from ca.pem, which Python 3.13's defaults would refuse."""

    def openssl(command):
        subprocess.run(
            [program("openssl"), *command.split()], cwd=rig.folder, check=True, capture_output=True
        )

    def load(context, common_name, alternative_name=None):
        extension = f"-addext subjectAltName={alternative_name}" if alternative_name else ""
        openssl(f"{request} -subj /CN={common_name} {extension} -keyout server.key -out server.csr")
        openssl("x509 -req -in server.csr -copy_extensions copy -CA ca.pem -CAkey ca.key -out server.pem")
        context.load_cert_chain(rig.folder / "server.pem", rig.folder / "server.key")

    request = "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl(f"{request} -x509 -subj /CN=ca -keyout ca.key -out ca.pem")
    return load


def test_a_common_name_identifies_a_host_unless_there_is_a_dns_name(sink, issue):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0  # so that each connection is shown the certificate
    with Receiver(context) as receiver:
        receiver.answer = lambda body: (200, {"Connection": "close"}, b"")
        url = f"https://localhost:{receiver.port}"
        http = sink(url, tls={"ca_file": "ca.pem"})
        for names, is_trusted in [
            (["localhost"], True),
            (["LocalHost"], True),
            (["other.example"], False),
            (["localhost", "DNS:other.example"], False),
            (["localhost", "IP:127.0.0.1"], True),
            (["other.example", "DNS:localhost"], True),
            (["*"], False),
        ]:
            issue(context, *names)
            with nullcontext() if is_trusted else pytest.raises(Retry, match="certificate is not trusted"):
                http.send(EVENTS)
        issue(context, "localhost")
        with pytest.raises(Retry, match="certificate is not trusted"):
            sink(url).send(EVENTS)
        assert receiver.count == 8


def test_a_proxy_that_speaks_tls(rig, sink, receiver, authority, monkeypatch):
    with secure_receiver(authority) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with pytest.raises(Retry, match="through the proxy, its certificate is not trusted"):
            sink(receiver.url).send(EVENTS)
        monkeypatch.setenv("SSL_CERT_FILE", str(rig.folder / "ca.pem"))
        sink(f"{receiver.url}/in").send(EVENTS)
        assert [seen.path for seen in proxy.requests] == [f"{receiver.url}/in"]


def test_a_refused_tunnel_is_an_outage(sink, receiver, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", receiver.url)
    with pytest.raises(Retry, match=r"through the proxy.*501") as raised:
        sink(f"https://127.0.0.1:{receiver.port}").send(EVENTS)
    assert type(raised.value) is Retry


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
