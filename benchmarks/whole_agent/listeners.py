"""The CPU and memory that each listening source takes, into a null output, beside Fluent Bit's."""

import os
import re
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from typing import NamedTuple

from support.rig import free_port  # type: ignore[import-not-found]
from whole_agent import clients, workloads
from whole_agent.clients import HOST, TOKEN, Client, ForwardClient, HttpClient, UdpClient
from whole_agent.contenders import program
from whole_agent.shipper import Shipper, shipper_for


class Listener(NamedTuple):
    source: str
    """logferry's source, with `{}` for the address."""
    input: str
    """Fluent Bit's input, with commas between its settings."""


SYSLOG_INPUT = "name syslog, parser rfc5424, source_address_key peer, buffer_chunk_size 256k"
TCP = Listener('type = "syslog", listen = "tcp://{}"', f"{SYSLOG_INPUT}, mode tcp")
UDP = Listener('type = "syslog", listen = "udp://{}"', f"{SYSLOG_INPUT}, mode udp")
HTTP = Listener('type = "http", listen = "{}"', "name http")
HEC = Listener(f'type = "hec", listen = "{{}}", token = "{TOKEN}"', f"name splunk, splunk_token {TOKEN}")
OTLP = Listener('type = "otlp", listen = "{}"', "name opentelemetry")
FORWARD = Listener('type = "forward", listen = "{}"', "name forward")
RFC_5424 = (
    r"^<(?<pri>\d+)>1 (?<time>\S+) (?<host>\S+) (?<app>\S+) (?<pid>\S+) (?<msgid>\S+) "
    r"(?<data>-|\[.*?\]) (?<message>.*)$"
)


class Case(NamedTuple):
    listener: Listener
    client: Callable[[int], Client]
    encode: Callable[[clients.Messages], bytes]
    events_per_send: int
    sends: int
    connections: int = 1
    """How many clients share the sends. Each waits for its response before it sends again."""


hec_client = partial(HttpClient, path="/services/collector/event")
otlp_client = partial(HttpClient, path="/v1/logs", content_type="application/x-protobuf")
CASES = {
    "syslog-tcp": Case(TCP, Client, clients.syslog, 1000, 300),
    "syslog-udp": Case(UDP, UdpClient, clients.syslog, 50, 2000),
    "http-ndjson": Case(HTTP, HttpClient, clients.ndjson, 1000, 300),
    "http-array": Case(HTTP, HttpClient, clients.json_array, 1000, 300),
    "http-small": Case(HTTP, HttpClient, clients.ndjson, 10, 2000),
    "http-small-16": Case(HTTP, HttpClient, clients.ndjson, 10, 8000, connections=16),
    "hec": Case(HEC, hec_client, clients.hec, 1000, 300),
    "otlp-protobuf": Case(OTLP, otlp_client, clients.otlp_protobuf, 512, 300),
    "otlp-protobuf-16": Case(OTLP, otlp_client, clients.otlp_protobuf, 512, 640, connections=16),
    "otlp-json": Case(OTLP, partial(HttpClient, path="/v1/logs"), clients.otlp_json, 512, 300),
    "otlp-small": Case(OTLP, otlp_client, clients.otlp_protobuf, 10, 2000),
    "otlp-small-16": Case(OTLP, otlp_client, clients.otlp_protobuf, 10, 8000, connections=16),
    "forward-message": Case(FORWARD, ForwardClient, clients.forward_messages, 5000, 100),
    "forward": Case(FORWARD, ForwardClient, clients.forward, 5000, 100),
    "forward-gzip": Case(FORWARD, ForwardClient, clients.forward_gzip, 5000, 100),
}
# Where each shipper tells how many events its output has taken.
COUNTERS = {
    "logferry": ("/metrics", rb'events_in_total{component="out"[^}]*} (\S+)'),
    "fluent-bit": ("/api/v1/metrics", rb'"proc_records":(\d+)'),
}


def _configure(shipper: Shipper, listener: Listener, port: int, metrics_port: int) -> None:
    (shipper.work / "logferry.toml").write_text(
        f'state_dir = "state"\nmetrics.listen = "{HOST}:{metrics_port}"\n'
        f"sources.in = {{ {listener.source.format(f'{HOST}:{port}')} }}\n"
        'sinks.out = { type = "null", inputs = ["in"] }\n'
    )
    (shipper.work / "parsers.conf").write_text(
        f"[PARSER]\n name rfc5424\n format regex\n regex {RFC_5424}\n"
        " time_key time\n time_format %Y-%m-%dT%H:%M:%S.%L%z\n"
    )
    (shipper.work / "fb.conf").write_text(
        f"[SERVICE], flush 0.1, parsers_file {shipper.work}/parsers.conf, http_server on, "
        f"http_listen {HOST}, http_port {metrics_port}\n"
        f"[INPUT], {listener.input}, listen {HOST}, port {port}\n"
        "[OUTPUT], name null, match *\n".replace(", ", "\n ")
    )


def _count(name: str, metrics_port: int) -> int:
    """The events that the output has taken, or -1 if the shipper does not say yet."""
    path, pattern = COUNTERS[name]
    time.sleep(0.2)  # each request costs the shipper CPU
    with suppress(ConnectionError, socket.timeout), closing(HTTPConnection(HOST, metrics_port, 5)) as server:
        server.request("GET", path)
        if found := re.search(pattern, server.getresponse().read()):
            return int(float(found[1]))
    return -1


def _send_share(case: Case, port: int, data: bytes) -> None:
    with closing(case.client(port)) as client:
        for _ in range(case.sends // case.connections):
            client.send(data)


def _measure(name: str, case: Case, data: bytes) -> str:
    port, metrics_port, events = free_port(), free_port(), case.sends * case.events_per_send
    with shipper_for(name, "plain") as shipper, ThreadPoolExecutor(case.connections) as pool:
        _configure(shipper, case.listener, port, metrics_port)
        shipper.start()
        shipper.wait_until(lambda: _count(name, metrics_port) == 0)
        before = shipper.cpu_seconds()
        for sending in [pool.submit(_send_share, case, port, data) for _ in range(case.connections)]:
            sending.result()
        shipper.wait_until(lambda: _count(name, metrics_port) >= events)
        spent = shipper.cpu_seconds() - before
        if (count := _count(name, metrics_port)) != events:
            raise RuntimeError(f"{name} made {count} events of {events}")
        return f"{name} {spent / events * 1e6:6.2f} µs {shipper.peak_megabytes():4.0f} MB"


def listeners() -> None:
    """$LISTENERS may name some of the cases."""
    for label in os.environ.get("LISTENERS", "").split() or CASES:
        case = CASES[label]
        data = case.encode([line for line, _ in workloads.lines("kv", case.events_per_send, seed=1)])
        figures = [_measure(name, case, data) for name in COUNTERS if program(name)]
        size = len(data) // case.events_per_send
        print(f"{label:16} {size:4} bytes an event: {', '.join(figures)}", flush=True)
