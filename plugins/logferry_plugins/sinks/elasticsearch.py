import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec

import logferry
from logferry import Option, Problem, Reject, Retry, Secret
from logferry_plugins.sinks.http_client import address_of, check_url
from logferry_plugins.sinks.http_options import Compression, HttpOptions, compressed

MAX_RESPONSE_SIZE = 256 << 20
# The Elastic Common Schema name under which each of these fields is written.
ECS_NAMES = {
    "file": "log.file.path",
    "host": "host.name",
    "namespace": "orchestrator.namespace",
    "pod": "orchestrator.resource.name",
    "container": "container.name",
}


class _BulkItem(msgspec.Struct):
    status: int
    error: Any = None


class _BulkResponse(msgspec.Struct):
    errors: bool
    items: msgspec.Raw


class Elasticsearch(logferry.Sink, HttpOptions, name="elasticsearch"):
    """Index events in Elasticsearch or OpenSearch. The event's id is the `_id`, which prevents duplicates."""

    url: Annotated[Secret, Option("The cluster's URL, like `https://search.example:9200`.")]
    index: Annotated[str, Option("The index or data stream. It may contain `{field}` placeholders.")]
    fallback: Annotated[
        str | None, Option("The index for events whose fields do not give a valid `index`.")
    ] = None
    api_key: Annotated[Secret | None, Option("The API key, in its Base64-encoded form.")] = None
    compression: Compression = "none"

    @property
    def _headers(self) -> dict[str, Secret]:
        return {"Authorization": Secret(f"ApiKey {self.api_key.reveal().strip()}")} if self.api_key else {}

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        yield from self.check_credentials(self._headers)

    def plan(self, plan: logferry.Plan) -> None:
        self.route_by(
            plan.template(
                "index",
                self.index,
                _as_text,
                fallback=self.fallback,
                validate=_validate_index,
                dialect=self.dialect,
            )
        )
        plan.writes("url", "address", address_of(self.url.reveal()))

    def open(self, context: logferry.Context) -> None:
        self._client = self.client(self.url.reveal(), self._headers)

    def close(self) -> None:
        self._client.close()

    def send_to(self, address: str, batch: logferry.Batch) -> Mapping[int, Retry | Reject]:
        action = f'{{"create":{{"_index":{json.dumps(address)},"_id":"'.encode()
        body = compressed(
            logferry.kernels.bulk_body(batch, action, ECS_NAMES), "application/x-ndjson", self.compression
        )
        response = self._client.request(
            "POST", f"{self.url.reveal().rstrip('/')}/_bulk", *body, max_response_size=MAX_RESPONSE_SIZE
        )
        self._client.raise_for_status(response)
        try:
            bulk = msgspec.json.decode(response.body, type=_BulkResponse)
            if not bulk.errors:
                return {}
            items = [
                item
                for (item,) in map(
                    dict.values, msgspec.json.decode(bulk.items, type=list[dict[str, _BulkItem]])
                )
            ]
            verdicts = dict(zip(range(len(batch)), map(self._verdict, items), strict=True))
        except (msgspec.DecodeError, ValueError):
            raise Retry(f"{self._client.server} gave no bulk answer; check the URL") from None
        return {index: verdict for index, verdict in verdicts.items() if verdict}

    def _verdict(self, item: _BulkItem) -> Retry | Reject | None:
        # 409 means that an earlier attempt already created the document.
        if item.status < 300 or item.status == 409:
            return None
        error = item.error if isinstance(item.error, dict) else {}
        reason = f"{item.status} {error.get('type', '')}: {error.get('reason', '')}"
        # The top-level reason may be just "failed to parse", so add its cause.
        if isinstance(cause := error.get("caused_by"), dict):
            reason += f" ({cause.get('reason', '')})"
        reason = self._client.redact(reason)[:300]
        if item.status == 404:
            return logferry.NotFound(reason)
        # A closed index also returns 400. The document is not at fault then, so it is retried.
        return (
            Reject(reason)
            if item.status in (400, 413, 422) and error.get("type") != "index_closed_exception"
            else Retry(reason)
        )


def _as_text(value: bytes) -> str:
    """Convert a field's value for use in an index name."""
    if value.startswith(b"."):
        raise ValueError("a value cannot start with a dot, as the cluster's own indexes do")
    return value.decode(errors="replace")


def _validate_index(index: str) -> None:
    if (
        re.search(r'^$|^[-_+]|[\\/*?"<>|,#:\x00-\x20]', index)
        or index != index.lower()
        or len(index.encode()) > 255
    ):
        raise ValueError(
            "an index's name is lower case, does not start with - _ +, "
            'and has no space or \\ / * ? " < > | , # :'
        )


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Elasticsearch]
