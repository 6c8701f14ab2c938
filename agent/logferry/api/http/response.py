"""What comes of an HTTP request."""

from typing import Any, NamedTuple

import msgspec


class HttpResponse(NamedTuple):
    status: int
    header_lines: list[bytes]
    body: bytes
    is_complete: bool
    """False if the body was over the limit, or was cut short."""
    error: str
    """What cut the body short, if anything did."""

    @property
    def is_2xx(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_empty(self) -> bool:
        return self.is_complete and (not self.body or self.body.isspace())

    def header(self, name: str) -> str:
        prefix = f"{name.lower()}:".encode()
        values = (line[len(prefix) :] for line in self.header_lines if line.lower().startswith(prefix))
        return next(values, b"").strip().decode("latin-1")

    def json(self) -> Any:
        """Raises ValueError unless the body is whole, and is JSON."""
        if not self.is_complete:
            raise ValueError(self.error or "the response is longer than max_response_size")
        return msgspec.json.decode(self.body)


class TransportError(Exception):
    """No final response came. `was_sending` tells a failed request from a failure to connect."""

    def __init__(self, cause: str, code: int, *, was_sending: bool) -> None:
        super().__init__(cause)
        self.code, self.was_sending = code, was_sending
