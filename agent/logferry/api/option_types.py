"""Types of options that are written as text: durations, sizes and addresses."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")
_ADDRESS = re.compile(r"(?:\[?([\w.:%-]*?)\]?:)?(\d{1,5})", re.ASCII)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_BYTES = {
    "TiB": 2**40,
    "GiB": 2**30,
    "MiB": 2**20,
    "KiB": 2**10,
    "TB": 10**12,
    "GB": 10**9,
    "MB": 10**6,
    "kB": 10**3,
    "B": 1,
}


def _read(text: str, units: Mapping[str, float], example: str) -> float:
    scales = {unit.lower(): scale for unit, scale in units.items()}
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit.lower() not in scales for _, unit in amounts):
        raise ValueError(
            f'cannot read "{text}"; write a number and a unit ({", ".join(units)}), like "{example}"'
        )
    return sum(float(number) * scales[unit.lower()] for number, unit in amounts)


def _write(amount: float, units: Mapping[str, float]) -> str:
    *larger, smallest = units
    unit = next((unit for unit in larger if amount and amount % units[unit] == 0), smallest)
    return f"{amount / units[unit]:.15g}{unit}"


class Duration(float):
    """Seconds. A config writes it as "30s", "5m" or "1h30m"."""

    def __new__(cls, value: str | float) -> Duration:
        return super().__new__(cls, _read(value, _SECONDS, "30s") if isinstance(value, str) else value)

    def __str__(self) -> str:
        return _write(self, _SECONDS)


class Size(int):
    """Bytes. A config writes it as "64MiB", "1MB" or a number."""

    def __new__(cls, value: str | int) -> Size:
        return super().__new__(cls, _read(value, _BYTES, "64MiB") if isinstance(value, str) else value)

    def __str__(self) -> str:
        return _write(self, _BYTES)


class Address(str):
    """Where to listen: "host:port", or a port alone for loopback."""

    host: str
    port: int

    def __new__(cls, value: str) -> Address:
        found = _ADDRESS.fullmatch(value.strip())
        if not found or not 0 < int(found[2]) < 65536:
            raise ValueError('write it like "127.0.0.1:8088", or "0.0.0.0:8088" for every interface')
        self = super().__new__(cls, value)
        self.host, self.port = found[1] or "127.0.0.1", int(found[2])
        return self

    @property
    def host_port(self) -> str:
        """The address as "host:port", with the default host filled in."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Return a socket that listens at this address. Raises OSError."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        listener = socket.socket(family, kind)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            listener.bind((self.host, self.port))
            if kind == socket.SOCK_STREAM:
                listener.listen(1024)
        except BaseException:
            listener.close()
            raise
        return listener
