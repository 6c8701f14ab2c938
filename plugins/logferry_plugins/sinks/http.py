import gzip
import re
from collections.abc import Iterator
from typing import Annotated, Literal

import logferry
from logferry import Option, Problem, Secret
from logferry_plugins.sinks.http_client import check_url
from logferry_plugins.sinks.http_options import HttpOptions


class Http(logferry.Sink, HttpOptions, name="http"):
    """Send events to an HTTP endpoint. Any 2xx answer means that they are delivered."""

    url: Annotated[Secret, Option("Where to send. Messages show only its host and port.")]
    method: Annotated[Literal["POST", "PUT"], Option("The request's method.")] = "POST"
    format: Annotated[Literal["ndjson", "json_array"], Option("The body's form.")] = "ndjson"
    compression: Annotated[Literal["none", "gzip"], Option("How to compress the body.")] = "none"
    headers: Annotated[dict[str, Secret] | None, Option("More request headers.")] = None

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        if re.search(r"\{.*\}", self.url.reveal()):
            yield Problem("url", "{field} templates are not supported; write braces as %7B and %7D")
        yield from self.check_credentials(self.headers or {})

    def open(self, context: logferry.Context) -> None:
        self._client = self.client(self.url.reveal(), self.headers)

    def send(self, batch: logferry.Batch) -> None:
        if self.format == "ndjson":
            body, headers = batch.to_ndjson(), {"Content-Type": "application/x-ndjson"}
        else:
            body, headers = batch.to_json_array(), {"Content-Type": "application/json"}
        if self.compression == "gzip":
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1, mtime=0), "gzip"
        self._client.raise_for_status(self._client.request(self.method, self.url.reveal(), body, headers))

    def close(self) -> None:
        self._client.close()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Http]
