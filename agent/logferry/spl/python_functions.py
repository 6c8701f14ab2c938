"""The functions that are implemented in Python. Each costs a Python call per event."""

import base64
import ipaddress
from collections.abc import Callable
from typing import Any

MAX_PADDING = 1 << 20


def network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(text, strict=False)


def _or_null(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(value: Any) -> Any:
        try:
            return function(value)
        except ValueError:
            return None

    return call


def _padding(text: str, size: int, filler: str) -> str | None:
    if not filler or not 0 <= size <= MAX_PADDING:
        return None
    missing = max(size - len(text), 0)
    return (filler * (missing // len(filler) + 1))[:missing]


def _lpad(text: str, size: int, filler: str = " ") -> str | None:
    padding = _padding(text, size, filler)
    return None if padding is None else padding + text[:size]


def _rpad(text: str, size: int, filler: str = " ") -> str | None:
    padding = _padding(text, size, filler)
    return None if padding is None else text[:size] + padding


def _ip_prefix(address: str, bits: int) -> str | None:
    found: str | None = _or_null(lambda text: str(network(text)))(f"{address}/{bits}")
    return found


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


# Each function comes with a letter per argument, for the type that it is converted to: see nodes.Call.
ALL: dict[str, tuple[Callable[..., Any], str]] = {
    "from_hex": (_or_null(bytes.fromhex), "t"),
    "from_base64": (_or_null(_from_base64), "t"),
    "chr": (lambda code: chr(code) if 0 <= code <= 0x10FFFF else None, "i"),
    "codepoint": (lambda text: ord(text) if len(text) == 1 else None, "t"),
    "reverse": (lambda text: text[::-1], "t"),
    "split": (lambda text, separator: text.split(separator) if separator else None, "t"),
    "lpad": (_lpad, "tit"),
    "rpad": (_rpad, "tit"),
    "ip_prefix": (_ip_prefix, "ti"),
    "is_private_ip": (_or_null(lambda text: ipaddress.ip_address(text).is_private), "t"),
}
