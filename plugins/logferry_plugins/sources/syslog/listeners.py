"""The sockets that a syslog source listens on."""

import errno
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import logferry

RECEIVE_BUFFER = 8 << 20  # the kernel caps it at net.core.rmem_max
SO_MEMINFO, MEMINFO_DROPS = 55, struct.Struct("=32xI")


class Endpoint(NamedTuple):
    scheme: str
    place: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.place}"

    @property
    def resource(self) -> str:
        return f"the address {self.place}" if self.scheme == "tcp" else str(self)


def endpoints_of(written: str | list[str], folder: Path) -> list[Endpoint]:
    """Raises ValueError."""
    endpoints = []
    for text in [written] if isinstance(written, str) else written:
        scheme, _, place = text.strip().rpartition("://")
        if place.startswith("unix:"):
            scheme, place = "unix", place.removeprefix("unix:")
        if place and "\0" not in place and (scheme == "unix" or (not scheme and "/" in place)):
            endpoints.append(Endpoint("unix", os.path.normpath(folder / place)))
            continue
        try:
            if scheme not in ("", "udp", "tcp"):
                raise ValueError
            address = logferry.Address(place)
        except ValueError:
            raise ValueError(
                f'cannot read "{text}"; write it like "udp://0.0.0.0:5514", "tcp://127.0.0.1:5514" '
                'or "unix:///run/logferry/syslog"'
            ) from None
        endpoints += [Endpoint(each, address.place) for each in ([scheme] if scheme else ["udp", "tcp"])]
    if not endpoints:
        raise ValueError('it is empty; write it like "127.0.0.1:5514"')
    return list(dict.fromkeys(endpoints))


class Listener:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.is_stream = endpoint, endpoint.scheme == "tcp"
        if endpoint.scheme == "unix":
            self.socket = _bind_unix(Path(endpoint.place))
        else:
            kind = socket.SOCK_STREAM if self.is_stream else socket.SOCK_DGRAM
            self.socket = logferry.Address(endpoint.place).bind(kind)
        if not self.is_stream:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        self.socket.setblocking(False)
        self._dropped = 0

    def newly_dropped(self) -> int:
        """The datagrams that the kernel had no room for."""
        before = self._dropped
        if self.endpoint.scheme == "udp":
            with suppress(OSError, struct.error):
                figures = self.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO_DROPS.size)
                (self._dropped,) = MEMINFO_DROPS.unpack(figures)
        return (self._dropped - before) % 2**32

    def close(self) -> None:
        self.socket.close()
        if self.endpoint.scheme == "unix":
            Path(self.endpoint.place).unlink(missing_ok=True)


def _bind_unix(path: Path) -> socket.socket:
    if path.is_socket() and not path.is_symlink():  # it is taken over only if its owner is gone
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        listener.bind(str(path))
        path.chmod(0o666)  # as /dev/log is: its folder decides who may write
    except OSError:
        listener.close()
        raise
    return listener
