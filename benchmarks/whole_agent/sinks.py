"""The `json` job into each service's sink, beside Fluent Bit's output for it."""

import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from support import destinations, loki  # type: ignore[import-not-found]
from whole_agent import workloads
from whole_agent.contenders import program
from whole_agent.endpoint import Endpoint
from whole_agent.shipper import shipper_for

LINES, RUNS = 500_000, 3
BULK_ITEM = (
    b'{"create":{"_index":"logs","_id":"0123456789abcdef0123456789abcdef","_version":1,"result":"created",'
    b'"_shards":{"total":2,"successful":2,"failed":0},"_seq_no":1234567,"_primary_term":1,"status":201}}'
)
FILTERED_BULK_ITEM = b'{"create":{"status":201}}'


class _LokiStream(msgspec.Struct):
    values: list[msgspec.Raw]


class _LokiPush(msgspec.Struct):
    streams: list[_LokiStream]


@contextmanager
def _loki(endpoint: Endpoint) -> Iterator[int]:
    def count(body: bytes) -> int:
        if body.startswith(b'{"streams"'):
            return sum(len(each.values) for each in msgspec.json.decode(body, type=_LokiPush).streams)
        return sum(len(each.entries) for each in loki.PushRequest.FromString(loki.decompress(body)).streams)

    endpoint.count_events = count
    yield endpoint.server_port


@contextmanager
def _otlp(endpoint: Endpoint) -> Iterator[int]:
    endpoint.count_events = lambda body: sum(
        len(scope.log_records)
        for resource in ExportLogsServiceRequest.FromString(body).resource_logs
        for scope in resource.scope_logs
    )
    yield endpoint.server_port


@contextmanager
def _elasticsearch(endpoint: Endpoint) -> Iterator[int]:
    def respond(path: str, count: int) -> bytes:
        item = FILTERED_BULK_ITEM if "filter_path=" in path else BULK_ITEM
        return b'{"errors":false,"took":30,"items":[%b]}' % b",".join([item] * count)

    endpoint.count_events, endpoint.respond = lambda body: body.count(b"\n") // 2, respond
    yield endpoint.server_port


@contextmanager
def _splunk(endpoint: Endpoint) -> Iterator[int]:
    endpoint.count_events = lambda body: body.count(b'"event":{')
    endpoint.respond = lambda path, count: b'{"text":"Success","code":0}'
    yield endpoint.server_port


@contextmanager
def _syslog(endpoint: Endpoint) -> Iterator[int]:
    def receive() -> None:
        with suppress(OSError), server.accept()[0] as connection:
            while data := connection.recv(1 << 20):
                endpoint.lines += data.count(b"\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=receive, daemon=True).start()
        yield server.getsockname()[1]


@contextmanager
def _kafka(endpoint: Endpoint) -> Iterator[int]:
    cluster, done = destinations.Kafka(), threading.Event()
    partitions = cluster.partitions("logs")

    def count() -> None:
        with closing(cluster.client()) as client:
            while not done.wait(0.05):
                endpoint.lines = sum(client.get_watermark_offsets(each, timeout=10)[1] for each in partitions)

    counter = threading.Thread(target=count)
    counter.start()
    try:
        yield int(cluster.brokers[0].rpartition(":")[2])
    finally:
        done.set()
        counter.join()


class Service(NamedTuple):
    mock: Callable[[Endpoint], AbstractContextManager[int]]
    """Starts the mock, which counts events in the endpoint's `lines`, and gives its port."""
    logferry: str
    fluent_bit: str


URL, HOST = 'url = "http://127.0.0.1:PORT"', "host 127.0.0.1; port PORT"
SERVICES = {
    "loki": Service(_loki, f'{URL}\nline = "json"', f"loki; {HOST}"),
    "otlp": Service(
        _otlp,
        URL,
        f"opentelemetry; {HOST}; logs_body_key $msg; logs_body_key_attributes on; log_response_payload off",
    ),
    "elasticsearch": Service(
        _elasticsearch,
        f'{URL}\nindex = "logs"',
        f"es; {HOST}; index logs; suppress_type_name on; buffer_size off",
    ),
    "splunk_hec": Service(_splunk, f'{URL}\ntoken = "t0ken"', f"splunk; {HOST}; splunk_token t0ken"),
    "syslog": Service(
        _syslog,
        'url = "tcp://127.0.0.1:PORT"\nframing = "newline"',
        f"syslog; {HOST}; mode tcp; syslog_message_key msg",
    ),
    "kafka": Service(
        _kafka,
        'brokers = "127.0.0.1:PORT"\ntopic = "logs"',
        "kafka; brokers 127.0.0.1:PORT; topics logs; queue_full_retries 0; rdkafka.compression.type lz4; "
        "rdkafka.enable.idempotence true; rdkafka.queue.buffering.max.messages 0",
    ),
}


def _run(name: str, kind: str, log: Path) -> tuple[float, float]:
    service = SERVICES[kind]
    with shipper_for(name, "json") as shipper, service.mock(shipper.endpoint) as port:
        (shipper.logs / log.name).hardlink_to(log)
        if name == "logferry":
            config, start = shipper.work / "logferry.toml", "[sinks.out]"
            sink = f'\ntype = "{kind}"\ninputs = ["s1"]\n{service.logferry}\n'
        else:
            config, start = shipper.work / "fb.conf", "[OUTPUT]"
            sink = f"; name {service.fluent_bit}; match *; retry_limit no_limits; workers 1\n".replace(
                ";", "\n"
            )
        config.write_text(config.read_text().partition(start)[0] + start + sink.replace("PORT", str(port)))
        shipper.endpoint.keeps_bodies = False
        shipper.start()
        shipper.wait_for(LINES)
        figures = shipper.cpu_seconds() / LINES * 1e6, shipper.peak_megabytes()
        time.sleep(0.1)
        if shipper.endpoint.lines != LINES:
            raise RuntimeError(f"{shipper.endpoint.lines} events arrived from {name}, of {LINES}")
        return figures


def _fluent_bit_has(service: Service) -> bool:
    """Some builds lack an output, such as Kafka's."""
    command = [program("fluent-bit"), "--dry-run", "-o", service.fluent_bit.partition(";")[0]]
    return bool(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


def sinks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "app.log")
        with log.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line, _ in workloads.lines("json", LINES, seed=1))
        for kind, service in SERVICES.items():
            names = ["logferry", "fluent-bit"] if _fluent_bit_has(service) else ["logferry"]
            rounds = [[_run(name, kind, log) for name in names] for _ in range(RUNS)]
            for name, samples in zip(names, zip(*rounds, strict=True), strict=True):
                micros, megabytes = map(statistics.median, zip(*samples, strict=True))
                print(f"{kind:15}{name:11}{micros:6.2f} us CPU/line{megabytes:5.0f} MB peak", flush=True)
