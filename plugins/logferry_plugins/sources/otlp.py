import json
from typing import Annotated, ClassVar

import logferry
from logferry import Address, HttpError, HttpReply, HttpRequest, Option

MAX_EVENTS = 500_000
# The limit on the size of resources and scopes times their records, each of which gets a copy.
MAX_COPIES_SIZE = 256 << 20
JSON_TYPE, PROTOBUF_TYPE = "application/json", "application/x-protobuf"


class Otlp(logferry.HttpSource, name="otlp"):
    """Receive OpenTelemetry logs (OTLP/HTTP, protobuf or JSON) at `/v1/logs`."""

    auto_timestamp = False
    content_encodings: ClassVar[tuple[str, ...]] = ("gzip", "zstd", "deflate")

    listen: Annotated[
        Address,
        Option(
            "The address and port to listen on. Beyond loopback, set `token` or `tls.client_ca_file`.",
            important=True,
        ),
    ] = Address("127.0.0.1:4318")

    def screen(self, request: HttpRequest) -> HttpReply | None:
        if not request.path.rstrip("/").endswith("/v1/logs"):
            raise HttpError(404, "Only logs are received here, at /v1/logs")
        if request.method != "POST":
            raise HttpError(405, "Use POST")
        if _content_type(request) not in (JSON_TYPE, PROTOBUF_TYPE):
            raise HttpError(415, f"Content-Type must be {PROTOBUF_TYPE} or {JSON_TYPE}")
        return None

    def decode(self, request: HttpRequest) -> HttpReply:
        is_json = _content_type(request) == JSON_TYPE
        events = events_of(request.body, is_json=is_json)
        return HttpReply(200, b"{}" if is_json else b"", _content_type(request), events=events)

    def refuse(self, error: HttpError) -> HttpReply:
        """OTLP asks for a `google.rpc.Status`, in the request's encoding."""
        plain = super().refuse(error)
        text, headers = (
            plain.body.decode().rstrip(),
            {"Allow": "POST"} if error.status == 405 else plain.headers,
        )
        if error.request and _content_type(error.request) == JSON_TYPE:
            return HttpReply(error.status, json.dumps({"message": text}).encode(), JSON_TYPE, headers)
        return HttpReply(error.status, _encode_status(text), PROTOBUF_TYPE, headers)


def events_of(body: bytes, *, is_json: bool = False) -> logferry.Batch:
    events = logferry.kernels.parse_otlp(body, MAX_EVENTS, MAX_COPIES_SIZE, is_json=is_json)
    if events is None:
        raise HttpError(413, "The request has too many log records; send smaller batches")
    return events


def _encode_status(text: str) -> bytes:
    """A Status in protobuf, with only its `message`: the field's tag, its size as a varint, and the text."""
    message = text.encode()
    head, size = bytearray(b"\x12"), len(message)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + message


def _content_type(request: HttpRequest) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Otlp]
