import gzip
import re
from collections.abc import Iterator
from typing import Annotated, Literal

import logferry
from logferry import Option, Problem, Secret
from logferry_plugins.sinks.http_client import HttpClient, Tls, check_headers, check_url


class Http(logferry.Sink, name="http"):
    """Send events to an HTTP endpoint. Any 2xx answer means that they are delivered."""

    url: Annotated[Secret, Option("Where to send. Messages show only its host and port.")]
    method: Annotated[Literal["POST", "PUT"], Option("The request's method.")] = "POST"
    format: Annotated[Literal["ndjson", "json_array"], Option("The body's form.")] = "ndjson"
    compression: Annotated[Literal["none", "gzip"], Option("How to compress the body.")] = "none"
    headers: Annotated[dict[str, Secret] | None, Option("More request headers.")] = None
    token: Annotated[Secret | None, Option("For bearer authentication.")] = None
    username: Annotated[str | None, Option("For basic authentication.")] = None
    password: Annotated[Secret | None, Option("For basic authentication.")] = None
    tls: Annotated[Tls | None, Option("Certificates. By default the system's authorities are trusted.")] = (
        None
    )
    timeout: Annotated[
        logferry.Duration, Option("For each of connecting, sending and the answer.", min=0.001, max=86400)
    ] = logferry.Duration("30s")

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        if re.search(r"\{.*\}", self.url.reveal()):
            yield Problem("url", "{field} templates are not supported; write braces as %7B and %7D")
        yield from check_headers(self.headers or {}, self.token)
        if self.password and self.username is None:
            yield Problem("password", "it needs a username; add one")
        has_header = any(name.lower() == "authorization" for name in self.headers or ())
        if (self.token is not None) + (self.username is not None) + has_header > 1:
            yield Problem("", "give only one of token, username and an Authorization header")

    def open(self, context: logferry.Context) -> None:
        self._client = HttpClient(
            self.url.reveal(),
            tls=self.tls,
            timeout=self.timeout,
            headers=self.headers,
            token=self.token,
            username=self.username,
            password=self.password,
        )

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
