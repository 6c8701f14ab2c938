"""Types of options that are written as text: durations, sizes and secrets."""

from __future__ import annotations

import re
from collections.abc import Mapping

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")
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


class Secret:
    """Text that no message may show. Call `reveal` each time it is needed."""

    def __init__(self, value: str) -> None:
        self._value = value

    def reveal(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "<secret>"
