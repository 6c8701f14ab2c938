from collections.abc import Iterator
from typing import Annotated

import logferry
from logferry import Option, Problem, Secret, kernels
from logferry_plugins.sinks.http_client import address_of, check_url
from logferry_plugins.sinks.http_options import Compression, HttpOptions, compressed

RETRYABLE_STATUSES = (502, 503, 504)


class Otlp(logferry.Sink, HttpOptions, name="otlp"):
    """Send events as OpenTelemetry logs (OTLP/HTTP, protobuf). Loki accepts them at `/otlp`."""

    url: Annotated[
        Secret,
        Option(
            "The endpoint's URL, like `http://collector.example:4318`. `/v1/logs` is appended if missing."
        ),
    ]
    resource: Annotated[dict[str, str] | None, Option("Resource attributes, such as `service.name`.")] = None
    compression: Compression = "none"
    headers: Annotated[
        dict[str, Secret] | None, Option("Extra HTTP request headers, such as `X-Scope-OrgID`.")
    ] = None

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        yield from self.check_credentials(self.headers or {})

    def plan(self, plan: logferry.Plan) -> None:
        plan.writes("url", "address", address_of(self.url.reveal()))

    def open(self, context: logferry.Context) -> None:
        self._client = self.client(self.url.reveal(), self.headers)

    def close(self) -> None:
        self._client.close()

    def send(self, batch: logferry.Batch) -> None:
        hosts, groups = kernels.group_by(batch, batch, ["host"])
        body = b"".join(
            kernels.otlp_body(
                group, logferry.Batch([({} if host is None else {"host.name": host}) | (self.resource or {})])
            )
            for host, group in zip(hosts.values("host"), groups, strict=True)
        )
        base, mark, query = self.url.reveal().partition("?")
        url = f"{base.rstrip('/').removesuffix('/v1/logs')}/v1/logs{mark}{query}"
        response = self._client.request(
            "POST", url, *compressed(body, "application/x-protobuf", self.compression)
        )
        # OTLP forbids retrying after any other 5xx status, so treat those as a 400.
        self._client.raise_for_status(
            response, 400 if response.status >= 500 and response.status not in RETRYABLE_STATUSES else None
        )
        rejected, reason = _partial_success(response.body)
        # The response does not say which records were rejected, and OTLP forbids a retry, so the whole batch
        # becomes dead letters.
        if rejected:
            count = f"{rejected} of the {len(batch)} records sent together"
            raise logferry.Reject(
                f"{self._client.server} rejected {count}: {self._client.redact(reason)}", certain=True
            )


def _partial_success(body: bytes) -> tuple[int, str]:
    """Return rejected_log_records and error_message from an ExportLogsServiceResponse."""
    try:
        partial = _protobuf_fields(body).get(1)
        inner = _protobuf_fields(partial) if isinstance(partial, bytes) else {}
    except (StopIteration, ValueError):
        return 0, ""
    count, message = inner.get(1), inner.get(2)
    reason = message.decode(errors="replace")[:200] if isinstance(message, bytes) else ""
    return count if isinstance(count, int) else 0, reason


def _protobuf_fields(message: bytes) -> dict[int, int | bytes]:
    """Decode a protobuf message by field number. Only varints and length-delimited fields are supported."""
    stream = iter(message)

    def varint() -> int:
        value, shift = 0, 0
        while (byte := next(stream)) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    fields: dict[int, int | bytes] = {}
    for tag in stream:
        if tag & 0x87 not in (0, 2):
            raise ValueError("no answer has such a field")
        fields[tag >> 3] = bytes([next(stream) for _ in range(varint())]) if tag & 2 else varint()
    return fields


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Otlp]
