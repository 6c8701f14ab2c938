"""The soak's second pipeline: numbered events go in by four listeners, and each goes out by six sinks."""

import json
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from support import destinations, loki, s3  # type: ignore[import-not-found]
from support.receiver import Receiver  # type: ignore[import-not-found]
from support.rig import free_port  # type: ignore[import-not-found]
from support.syslog_receiver import SyslogReceiver  # type: ignore[import-not-found]
from whole_agent import clients
from whole_agent.clients import HOST, Client, ForwardClient, HttpClient

EVENTS_PER_SEND, SEND_INTERVAL, RETRY_INTERVAL = 20, 0.2, 0.5
# By source: its client, its encoding, and an option that a reload can change to replace the source.
SOURCES: dict[str, tuple[Callable[[int], Client], Callable[[clients.Messages], bytes], str]] = {
    "syslog": (Client, clients.syslog, "max_message_size"),
    "http": (HttpClient, clients.ndjson, "max_connections"),
    "otlp": (
        partial(HttpClient, path="/v1/logs", content_type="application/x-protobuf"),
        clients.otlp_protobuf,
        "max_connections",
    ),
    "forward": (ForwardClient, clients.forward, "max_connections"),
}
NUMBERED = re.compile(r"soak (\w+) (\d+)\.")


class _Application(threading.Thread):
    """Sends numbered events at a steady rate, and repeats a send until it is accepted."""

    def __init__(self, source: str, stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self.source, self.port, self.sent, self.retries = source, free_port(), 0, 0
        self._stopping = stopping

    def run(self) -> None:
        new_client, encode, _ = SOURCES[self.source]
        due = time.monotonic()
        with closing(new_client(self.port)) as client:
            while not self._stopping.wait(due - time.monotonic()):
                data = encode([f"soak {self.source} {self.sent + n}." for n in range(EVENTS_PER_SEND)])
                self.sent += EVENTS_PER_SEND
                while not self._try(client, data):
                    self.retries += 1
                    time.sleep(RETRY_INTERVAL)
                due += SEND_INTERVAL

    @staticmethod
    def _try(client: Client, data: bytes) -> bool:
        with suppress(OSError):
            client.send(data)
            return True
        return False


class _RestartingSyslog(SyslogReceiver):  # type: ignore[misc]
    """In an outage it also half-closes its connections, as a receiver that shuts down cleanly does."""

    def __init__(self) -> None:
        self._clients: list[socket.socket] = []
        super().__init__()

    def set_down(self, down: bool) -> None:
        super().set_down(down)
        while down and self._clients:
            with suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_WR)

    def _read(self, client: socket.socket) -> None:
        self._clients.append(client)
        super()._read(client)


def _take(items: list[Any]) -> list[Any]:
    """Empty a list that another thread appends to."""
    taken = items[:]
    del items[: len(taken)]
    return taken


class _Destination:
    """A mock endpoint, and how often each event has reached it."""

    def __init__(self, mock: Any, take_texts: Callable[[], Iterable[str]]) -> None:
        self.mock, self._take_texts = mock, take_texts
        self.arrivals = {source: bytearray() for source in SOURCES}

    def tally(self) -> None:
        if receiver := getattr(self.mock, "receiver", None):
            receiver.requests.clear()
        for text in self._take_texts():
            for source, digits in NUMBERED.findall(text):
                arrivals, number = self.arrivals[source], int(digits)
                arrivals += bytes(max(0, number + 1 - len(arrivals)))
                arrivals[number] = min(arrivals[number] + 1, 255)

    @property
    def arrived(self) -> int:
        return sum(len(arrivals) - arrivals.count(0) for arrivals in self.arrivals.values())

    @property
    def repeated(self) -> int:
        return self.arrived - sum(arrivals.count(1) for arrivals in self.arrivals.values())


def _destinations(stack: ExitStack) -> dict[str, _Destination]:
    def of_documents(kind: Any) -> _Destination:
        mock = kind(stack.enter_context(Receiver()))
        return _Destination(mock, lambda: map(mock.message_of, _take(mock.documents)))

    def take_objects() -> Iterator[str]:
        """An object that is uploaded again replaces itself, so it is no repeat."""
        for key, body in bucket.objects.items():
            if key not in counted_keys:
                counted_keys.add(key)
                yield body.decode()

    streams, syslog = loki.Loki(stack.enter_context(Receiver())), _RestartingSyslog()
    bucket, counted_keys = stack.enter_context(s3.serving()).new_bucket(), set[str]()
    bucket.options |= {"batch_wait": "5s", "compression": "none"}
    return {
        "http": of_documents(destinations.Http),
        "loki": _Destination(streams, lambda: (entry.line for entry in _take(streams.entries))),
        "otlp": of_documents(destinations.Otlp),
        "elasticsearch": of_documents(destinations.Elasticsearch),
        "syslog": _Destination(syslog, lambda: map(bytes.decode, _take(syslog.frames))),
        "s3": _Destination(bucket, take_objects),
    }


def _table(name: str, options: dict[str, Any]) -> str:
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())


class ListenerSoak:
    def __init__(self, stack: ExitStack) -> None:
        self._stopping, self._is_down = threading.Event(), False
        self._applications = [_Application(source, self._stopping) for source in SOURCES]
        self._destinations = _destinations(stack)

    def config(self, serial: int) -> str:
        """With each serial number, every source and sink has other options, so a reload replaces it."""
        text, inputs = "", [f"from_{source}" for source in SOURCES]
        for each in self._applications:
            listen = f"{'tcp://' if each.source == 'syslog' else ''}{HOST}:{each.port}"
            options = {"type": each.source, "listen": listen, SOURCES[each.source][2]: 1000 + serial % 1000}
            text += _table(f"sources.from_{each.source}", options)
        for name, destination in self._destinations.items():
            options = {"inputs": inputs, "batch_events": 5000 + serial}
            text += _table(f"sinks.to_{name}", destination.mock.options | options)
        return text

    def start(self) -> None:
        for application in self._applications:
            application.start()

    def set_down(self, down: bool) -> None:
        if down != self._is_down:
            self._is_down = down
            for destination in self._destinations.values():
                destination.mock.set_down(down)

    def tally(self) -> None:
        for destination in self._destinations.values():
            destination.tally()

    def finish(self, timeout: float) -> None:
        """Stop sending, wait for the events, and print each sink's count."""
        deadline = time.monotonic() + timeout
        self._stopping.set()
        self.set_down(False)
        for application in self._applications:
            application.join(deadline - time.monotonic())
            print(f"soak: {application.source} source: {application.retries} sends were retried")
        sent = sum(application.sent for application in self._applications)
        while time.monotonic() < deadline and any(to.arrived < sent for to in self._destinations.values()):
            time.sleep(1)
            self.tally()
        for name, to in self._destinations.items():
            print(f"soak: {name} sink: {sent:,} events, {sent - to.arrived} lost, {to.repeated} repeated")


@contextmanager
def listener_soak() -> Iterator[ListenerSoak]:
    with ExitStack() as stack:
        yield ListenerSoak(stack)
