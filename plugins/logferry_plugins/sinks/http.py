import functools
import re
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import quote

import logferry
from logferry import Destination, Option, Problem, Secret
from logferry_plugins.sinks.http_client import HttpClient
from logferry_plugins.sinks.http_options import Compression, HttpOptions, compressed
from logferry_plugins.sinks.http_url import MAX_CACHED_URLS, address_of, check_url, parse_url


class Http(logferry.Sink, HttpOptions, name="http"):
    """Send events to an HTTP endpoint. Any 2xx response counts as delivered."""

    url: Annotated[
        Secret | list[Secret],
        Option(
            "The endpoint's URL, or a list of URLs to shard across. The path and query may contain "
            "`{field}` placeholders."
        ),
    ]
    shard_key: Annotated[
        str | None, Option("An expression whose value selects the shard, when `url` is a list.")
    ] = None
    fallback: Annotated[
        Secret | None, Option("The URL for events whose fields do not give a valid `url` or `shard_key`.")
    ] = None
    method: Annotated[Literal["POST", "PUT"], Option("The HTTP request method.")] = "POST"
    format: Annotated[
        Literal["ndjson", "json_array"],
        Option("The format of the request body: newline-delimited JSON, or one JSON array."),
    ] = "ndjson"
    compression: Compression = "none"
    headers: Annotated[dict[str, Secret] | None, Option("Extra HTTP request headers.")] = None

    @property
    def _urls(self) -> list[str]:
        return [url.reveal() for url in (self.url if isinstance(self.url, list) else [self.url])]

    def check(self) -> Iterator[Problem]:
        for url in self._urls:
            if re.match(r"[^/]*/*[^/?]*\{", url):
                yield Problem(
                    "url", "a {field} can stand only after the host, since an event must not choose that"
                )
            else:
                yield from check_url("url", re.sub(r"\{[^}]*\}", "x", url))
        if self.fallback:
            yield from check_url("fallback", self.fallback.reveal())
        if len(set(self._urls)) < max(len(self._urls), 1):
            yield Problem("url", "list at least one URL, and none twice")
        elif len(self._urls) > 1 and self.shard_key is None:
            yield Problem(
                "url", 'several URLs are shards; add shard_key = "FIELD", or give each a sink for copies'
            )
        yield from self.check_credentials(self.headers or {})

    def plan(self, plan: logferry.Plan) -> None:
        fallback = self.fallback.reveal() if self.fallback else None
        self._templates = [
            plan.template("url", url, lambda value: quote(value, ""), fallback=fallback, dialect=self.dialect)
            for url in self._urls
        ]
        for url in [*(template.literals[0] for template in self._templates), fallback or ""]:
            plan.writes("url", "address", address_of(url))
        self._shards = None
        if self.shard_key is not None and self._urls:
            self._shards = logferry.Shards(
                self._urls, plan.expression("shard_key", self.shard_key, self.dialect)
            )

    @property
    def is_routed(self) -> bool:
        return self._shards is not None or not self._templates[0].is_fixed

    def route(self, batch: logferry.Batch) -> logferry.Routed:
        *shards, keyless = self._shards.split(batch) if self._shards else (batch, None)
        routed = [
            template.split(part) for template, part in zip(self._templates, shards, strict=True) if part
        ]
        if keyless and self.fallback:
            routed.append({Destination(self.fallback.reveal(), "the fallback"): keyless})
        elif keyless:
            routed.append({Destination("", problem="it cannot be routed: its shard_key is null"): keyless})
        destinations = dict.fromkeys(destination for parts in routed for destination in parts)
        return {d: logferry.kernels.merge(parts[d] for parts in routed if d in parts) for d in destinations}

    def open(self, context: logferry.Context) -> None:
        self._clients: dict[str, HttpClient] = {}
        # Shards share the transport, which holds a megabyte of CA certificates.
        self._transport = self.transport()
        self._client_for = functools.lru_cache(MAX_CACHED_URLS)(self._find_client)

    def send_to(self, address: str, batch: logferry.Batch) -> None:
        if self.format == "ndjson":
            body, content_type = batch.to_ndjson(), "application/x-ndjson"
        else:
            body, content_type = batch.to_json_array(), "application/json"
        client = self._client_for(address)
        client.raise_for_status(
            client.request(self.method, parse_url(address), *compressed(body, content_type, self.compression))
        )

    def _find_client(self, address: str) -> HttpClient:
        """Return the client of the configured URL that `address` was made from.

        Each configured URL has its own client, which sends that URL's credentials and redacts its secrets.
        """
        prefixes = {
            template.literals[0]: url for template, url in zip(self._templates, self._urls, strict=True)
        }
        prefix = max(filter(address.startswith, prefixes), key=len, default=None)
        url = (
            address
            if prefix is None or (self.fallback and address == self.fallback.reveal())
            else prefixes[prefix]
        )
        if url not in self._clients:
            self._clients[url] = self.client(url, self.headers, self._transport)
        return self._clients[url]

    def close(self) -> None:
        self._transport.close()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Http]
