from collections.abc import Iterator
from typing import Annotated

import msgspec

import logferry
from logferry import Option, Problem, Secret, kernels
from logferry_plugins.sinks import otlp_severity
from logferry_plugins.sinks.http_options import Compression, HttpOptions, compressed
from logferry_plugins.sinks.http_transport import Response
from logferry_plugins.sinks.http_url import address_of, check_url

MAX_RESPONSE_SIZE = 4 << 20
BODY_FIELDS = ("message", "msg", "body", "log")
POD_ATTRIBUTES = {"namespace": "k8s.namespace.name", "pod": "k8s.pod.name", "container": "k8s.container.name"}

Resource = dict[str, object]


class _PartialSuccess(msgspec.Struct, rename="camel"):
    rejected_log_records: int = 0
    error_message: str = ""


class _JsonResponse(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    partial_success: _PartialSuccess | None = None


class Otlp(logferry.Sink, HttpOptions, name="otlp"):
    """Send events as OpenTelemetry logs (OTLP/HTTP, protobuf). Loki accepts them at `/otlp`."""

    url: Annotated[
        Secret,
        Option(
            "The endpoint's URL, like `http://collector.example:4318`. `/v1/logs` is appended if missing."
        ),
    ]
    resource: Annotated[
        dict[str, str] | None,
        Option("Resource attributes, such as `service.name`. A value may contain `{field}` placeholders."),
    ] = None
    compression: Compression = "none"
    headers: Annotated[
        dict[str, Secret] | None, Option("Extra HTTP request headers, such as `X-Scope-OrgID`.")
    ] = None

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        yield from self.check_credentials(self.headers or {})

    def plan(self, plan: logferry.Plan) -> None:
        plan.writes("url", "address", address_of(self.url.reveal()))
        self._resource = {
            name: plan.template(f"resource.{name}", text, _as_text, dialect=self.dialect)
            for name, text in (self.resource or {}).items()
        }

    def open(self, context: logferry.Context) -> None:
        self._client = self.client(self.url.reveal(), self.headers)
        self._fields = kernels.OtlpFields(BODY_FIELDS, otlp_severity.FIELDS, otlp_severity.NUMBERS)
        url = self._client.url
        self._endpoint = url._replace(path=url.path.rstrip("/").removesuffix("/v1/logs")).joined("/v1/logs")

    def close(self) -> None:
        self._client.close()

    def send(self, batch: logferry.Batch) -> None:
        body = b"".join(
            kernels.otlp_body(events, logferry.Batch([resource]), self._fields)
            for resource, events in self._by_resource(batch)
        )
        response = self._client.request(
            "POST",
            self._endpoint,
            *compressed(body, "application/x-protobuf", self.compression),
            max_response_size=MAX_RESPONSE_SIZE,
        )
        self._client.raise_for_status(response)
        try:
            partial = _partial_success(response)
        except (StopIteration, ValueError):
            raise self._client.unexpected(response, "an OTLP response") from None
        # The response does not say which records were rejected, and OTLP forbids a retry, so the whole batch
        # becomes dead letters.
        if partial.rejected_log_records:
            reason = self._client.redact(partial.error_message)[:200]
            count = f"{partial.rejected_log_records} of the {len(batch)} records sent together"
            raise logferry.Reject(f"{self._client.server} rejected {count}: {reason}", certain=True)

    def _by_resource(self, batch: logferry.Batch) -> list[tuple[Resource, logferry.Batch]]:
        firsts, parts = kernels.group_by(batch, batch, ["host", *POD_ATTRIBUTES])
        groups = list(zip(map(_resource_of, firsts), parts, strict=True))
        for name, template in self._resource.items():
            groups = [
                (resource if value.problem else resource | {name: value.address}, part)
                for resource, events in groups
                for value, part in template.split(events).items()
            ]
        return groups


def _resource_of(event: logferry.Event) -> Resource:
    is_a_pod = event.get("pod") and event.get("namespace")
    names = {"host": "host.name", **(POD_ATTRIBUTES if is_a_pod else {})}
    return {name: event[field] for field, name in names.items() if event.get(field) is not None}


def _as_text(value: bytes) -> str:
    return value.decode(errors="replace")


def _partial_success(response: Response) -> _PartialSuccess:
    """Decode an ExportLogsServiceResponse. Raises ValueError or StopIteration for any other body."""
    if response.is_empty:
        return _PartialSuccess()
    # A page that starts with a newline can be valid protobuf by chance.
    if not response.is_complete or "html" in response.header("Content-Type"):
        raise ValueError
    # Some servers answer in JSON whatever the request's encoding. OTLP's JSON quotes 64-bit integers.
    if response.body.startswith(b"{"):
        decoded = msgspec.json.decode(response.body, type=_JsonResponse, strict=False)
        return decoded.partial_success or _PartialSuccess()
    partial = _protobuf_fields(response.body).get(1)
    if not isinstance(partial, bytes):
        raise ValueError
    fields = _protobuf_fields(partial)
    count, message = fields.get(1, 0), fields.get(2, b"")
    if not isinstance(count, int) or not isinstance(message, bytes):
        raise ValueError
    return _PartialSuccess(count, message.decode(errors="replace"))


def _protobuf_fields(message: bytes) -> dict[int, int | bytes]:
    """Decode a protobuf message by field number. Only varints and length-delimited fields are supported."""
    stream = iter(message)

    def varint() -> int:
        value, shift = 0, 0
        while (byte := next(stream)) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if shift > 63:
                raise ValueError("a varint is too long")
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
