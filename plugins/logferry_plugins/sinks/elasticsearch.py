import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import quote

import msgspec

import logferry
from logferry import HttpOptions, Option, Problem, Reject, Retry, Secret, Url

MAX_RESPONSE_SIZE = 256 << 20
# The rest of a bulk response is seven eighths of its size.
FILTER_PATH = "filter_path=errors,items.*.error,items.*.status"
# The Elastic Common Schema name under which each of these fields is written.
ECS_NAMES = {
    "file": "log.file.path",
    "host": "host.name",
    "namespace": "orchestrator.namespace",
    "pod": "orchestrator.resource.name",
    "container": "container.name",
}
# A document that has one of these is refused.
METADATA_FIELDS = (
    *("_id", "_index", "_type", "_source", "_routing", "_version", "_seq_no"),
    *("_field_names", "_ignored", "_nested_path", "_tier", "_data_stream_timestamp"),
)
# Errors that come with a 400 or a 403 although no document is at fault, and the status to treat each as.
STATUS_BY_ERROR_TYPE = {
    "security_exception": 401,
    "cluster_block_exception": 503,
    "index_closed_exception": 503,
}
# Every node would answer the same, as it would with Retry-After, so the next is tried only after a pause.
CLUSTER_WIDE_STATUSES = (401, 403, 429)


class _BulkItem(msgspec.Struct):
    status: int
    error: Any = None


class _BulkResponse(msgspec.Struct):
    errors: bool
    items: msgspec.Raw = msgspec.Raw()  # `filter_path` in the URL may leave them out


class _Error(msgspec.Struct):
    type: str


class _ErrorResponse(msgspec.Struct):
    error: _Error


class Elasticsearch(logferry.Sink, HttpOptions, name="elasticsearch"):
    """Index events in Elasticsearch or OpenSearch. The event's id is the `_id`, which prevents duplicates."""

    url: Annotated[
        Secret | list[Secret],
        Option(
            "The cluster's URL, like `https://search.example:9200`, or a list of its nodes' URLs for "
            "failover."
        ),
    ]
    index: Annotated[str, Option("The index or data stream. It may contain `{field}` placeholders.")]
    fallback: Annotated[
        str | None, Option("The index for events whose fields do not give a valid `index`.")
    ] = None
    api_key: Annotated[Secret | None, Option("The API key, in its Base64-encoded form.")] = None
    compression: Annotated[Literal["none", "gzip"], Option("The compression of the request body.")] = "none"
    pipeline: Annotated[str | None, Option("The ingest pipeline. Default: the index's own.")] = None
    headers: Annotated[dict[str, Secret] | None, Option("Extra HTTP request headers.")] = None

    @property
    def _urls(self) -> list[str]:
        return [url.reveal() for url in (self.url if isinstance(self.url, list) else [self.url])]

    @property
    def _headers(self) -> dict[str, Secret]:
        own = {"Authorization": Secret(f"ApiKey {self.api_key.reveal().strip()}")} if self.api_key else {}
        return (self.headers or {}) | own

    def check(self) -> Iterator[Problem]:
        if not self._urls:
            yield Problem("url", 'it is empty; write it like ["https://search.example:9200"]')
        for url in self._urls:
            yield from Url.check("url", url)
        if self.pipeline == "":
            yield Problem("pipeline", "it is empty; name a pipeline, or remove it")
        if self.pipeline and any(re.search("[?&]pipeline=", url) for url in self._urls):
            yield Problem("pipeline", "the url names a pipeline too; remove one")
        if self.api_key and any(name.lower() == "authorization" for name in self.headers or {}):
            yield Problem("", "give only one of api_key and an Authorization header")
        yield from self.check_credentials(self._headers)

    def plan(self, plan: logferry.Plan) -> None:
        # Logstash's and Beats' %{...} and strftime's codes would stay in the name as text.
        if re.search(r"%[{YymdHF]", re.sub(r"'[^']*'", "", self.index)):
            plan.give_up(
                "index", "a field is written {name}, and a date {format_time(timestamp, '%Y.%m.%d')}"
            )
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
        for url in self._urls:
            plan.writes("url", "address", Url.parse(url).address)

    def open(self, context: logferry.Context) -> None:
        self._log = context.log
        # The first is the node in use.
        self._clients = deque(self.new_client(url, self._headers) for url in self._urls)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    @property
    def _client(self) -> logferry.HttpClient:
        return self._clients[0]

    def send_to(self, address: str, batch: logferry.Batch) -> Mapping[int, Retry | Reject]:
        action = f'{{"create":{{"_index":{json.dumps(address)},"_id":"'.encode()
        body = logferry.kernels.bulk_body(batch, action, ECS_NAMES, METADATA_FIELDS)
        failures: list[Retry] = []
        # The next node may get documents that the last one stored, but their ids prevent duplicates.
        for _ in range(len(self._clients)):
            if failures:
                self._log.warning("%s; trying %s", failures[-1], self._client.server)
            status = None
            try:
                response = self._post(body)
                status = response.status
                return self._verdicts(response, len(batch))
            except Retry as failure:
                failures.append(failure)
                self._clients.rotate(-1)
                if failure.after or status in CLUSTER_WIDE_STATUSES:
                    raise
        # A node that is down must not hide what another said about the request.
        raise next((failure for failure in failures if type(failure) is not Retry), failures[-1])

    def _post(self, body: bytes) -> logferry.HttpResponse:
        query = [f"pipeline={quote(self.pipeline, safe='')}"] if self.pipeline else []
        if not re.search("(^|&)filter_path=", self._client.url.query):
            query.append(FILTER_PATH)
        url = self._client.url.joined("/_bulk", "&".join(query))
        return self._client.post(
            url, body, "application/x-ndjson", self.compression, max_response_size=MAX_RESPONSE_SIZE
        )

    def _verdicts(self, response: logferry.HttpResponse, count: int) -> Mapping[int, Retry | Reject]:
        if not response.is_2xx:
            with suppress(ValueError):
                error = msgspec.json.decode(response.body, type=_ErrorResponse).error
                self._client.raise_for_status(response, STATUS_BY_ERROR_TYPE.get(error.type))
        self._client.raise_for_status(response)
        if response.is_empty:
            return {}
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
            verdicts = dict(zip(range(count), map(self._verdict, items), strict=True))
        except (msgspec.DecodeError, ValueError):
            raise self._client.unexpected(response, "a bulk response") from None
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
        status = STATUS_BY_ERROR_TYPE.get(str(error.get("type")), item.status)
        # A missing pipeline comes as a 400 too, with a type that bad documents share.
        if re.match(r"pipeline with id \[.*\] does not exist", str(error.get("reason"))):
            return Retry(reason)
        # An item is one document, so there is no smaller request to try.
        return Reject(reason) if status == 413 else self._client.verdict_for(status)(reason)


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
