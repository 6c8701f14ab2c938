"""What applications send to the listening sources: each protocol's encoding, and a client for it."""

import gzip
import http.client
import json
import socket
import time
from collections.abc import Sequence
from pathlib import Path

from google.protobuf import json_format
from msgspec.msgpack import Ext, encode
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

HOST, TOKEN, TIMEOUT = "127.0.0.1", "t0ken", 60
SECONDS, NANOS = int(time.time()), 123_456_789
TIME = time.strftime("%Y-%m-%dT%H:%M:%S.123Z", time.gmtime(SECONDS))
FIELDS = {"level": "info", "service": "checkout", "method": "GET", "status": 200, "user": "u1234"}
DOCKER = {"container_id": "ab" * 32, "container_name": "/web", "source": "stdout"}
ACK = {"chunk": "c"}

Messages = Sequence[str]


def syslog(messages: Messages) -> bytes:
    return "".join(f"<134>1 {TIME} web-1 checkout 4321 ID47 - {text}\n" for text in messages).encode()


def _json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def ndjson(messages: Messages) -> bytes:
    return b"".join(_json({"timestamp": TIME, "message": text, **FIELDS}) + b"\n" for text in messages)


def json_array(messages: Messages) -> bytes:
    return b"[" + b",".join(ndjson(messages).splitlines()) + b"]"


def hec(messages: Messages) -> bytes:
    envelope = {"time": SECONDS + 0.123, "host": "web-1", "sourcetype": "app"}
    return b"".join(_json(envelope | {"event": {"message": text, **FIELDS}}) for text in messages)


def _attributes(fields: dict[str, object]) -> list[object]:
    return [
        {"key": key, "value": {"stringValue" if isinstance(value, str) else "intValue": str(value)}}
        for key, value in fields.items()
    ]


def otlp_json(messages: Messages) -> bytes:
    record = {"timeUnixNano": f"{SECONDS}{NANOS}", "severityNumber": 9, "severityText": "INFO"}
    record["attributes"] = _attributes(FIELDS)
    records = [record | {"body": {"stringValue": text}} for text in messages]
    resource = {"attributes": _attributes({"service.name": "checkout", "host.name": "web-1"})}
    scope_logs = {"scope": {"name": "app"}, "logRecords": records}
    return _json({"resourceLogs": [{"resource": resource, "scopeLogs": [scope_logs]}]})


def otlp_protobuf(messages: Messages) -> bytes:
    return bytes(json_format.Parse(otlp_json(messages), ExportLogsServiceRequest()).SerializeToString())


def _entries(messages: Messages) -> list[list[object]]:
    event_time = Ext(0, (SECONDS << 32 | NANOS).to_bytes(8, "big"))
    return [[event_time, DOCKER | {"log": text}] for text in messages]


def forward_messages(messages: Messages) -> bytes:
    *entries, last = _entries(messages)
    return b"".join(encode(["t", *entry]) for entry in entries) + encode(["t", *last, ACK])


def forward(messages: Messages) -> bytes:
    return encode(["t", _entries(messages), ACK])


def forward_gzip(messages: Messages) -> bytes:
    packed = gzip.compress(b"".join(map(encode, _entries(messages))))
    return encode(["t", packed, ACK | {"compressed": "gzip", "size": len(messages)}])


class Client:
    """Writes to a TCP connection, which it opens when it has none."""

    kind = socket.SOCK_STREAM

    def __init__(self, port: int) -> None:
        self.port = port
        self._socket: socket.socket | None = None

    def send(self, data: bytes) -> None:
        """Raises OSError if the data may not have been accepted."""
        try:
            if not self._socket:
                self._socket = socket.socket(type=self.kind)
                self._socket.settimeout(TIMEOUT)
                self._socket.connect((HOST, self.port))
            self._exchange(self._socket, data)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _exchange(self, connection: socket.socket, data: bytes) -> None:
        connection.sendall(data)


class UdpClient(Client):
    """Sends each line as a datagram, and waits for the receiver to empty its queue so that none is lost."""

    kind = socket.SOCK_DGRAM

    def _exchange(self, connection: socket.socket, data: bytes) -> None:
        for line in data.splitlines():
            connection.send(line)
        while self._queued_size():
            time.sleep(0.0005)

    def _queued_size(self) -> int:
        rows = map(str.split, Path("/proc/net/udp").read_text().splitlines())
        return sum(int(row[4][9:], 16) for row in rows if row[1].endswith(f":{self.port:04X}"))


class ForwardClient(Client):
    def _exchange(self, connection: socket.socket, data: bytes) -> None:
        connection.sendall(data)
        if b"ack" not in connection.recv(99):
            raise ConnectionError("no acknowledgement")


class HttpClient(Client):
    def __init__(self, port: int, path: str = "/", content_type: str = "application/json") -> None:
        super().__init__(port)
        self._path, self._content_type = path, content_type

    def _exchange(self, connection: socket.socket, data: bytes) -> None:
        head = (
            f"POST {self._path} HTTP/1.1\r\nHost: {HOST}:{self.port}\r\nUser-Agent: benchmark\r\n"
            f"Authorization: Splunk {TOKEN}\r\nContent-Type: {self._content_type}\r\n"
            f"Content-Length: {len(data)}\r\n\r\n"
        )
        connection.sendall(head.encode() + data)
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            body = response.read()
        if response.status >= 300:
            raise ConnectionError(f"status {response.status}: {body!r}")
        if response.will_close:
            self.close()
