"""The base of sinks that send each batch in one HTTP request."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, ClassVar
from urllib.parse import quote

from logferry.api.components import Sink
from logferry.api.compression import Compression, compress
from logferry.api.errors import Fatal, Reject, Retry, explain
from logferry.api.http.client import MAX_EXCERPT_LENGTH, MAX_RESPONSE_SIZE, HttpClient, content_headers
from logferry.api.http.options import HttpOptions
from logferry.api.http.response import HttpResponse
from logferry.api.http.url import MAX_CACHED_URLS, Url, address_of, parse_url
from logferry.api.options import Option, Problem
from logferry.api.plan import Plan
from logferry.api.routing import Destination, Routed, Shards
from logferry.api.secret import Secret
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge


class HttpSink(Sink, HttpOptions):
    """Define `encode`. A subclass's `plan` and `close` call these through `super()`."""

    max_response_size: ClassVar[int] = MAX_RESPONSE_SIZE

    url: Annotated[
        Secret | list[Secret],
        Option(
            "The endpoint's URL, or a list of URLs to shard across. The path and query may contain "
            "`{field}` placeholders."
        ),
    ]
    shard_key: Annotated[
        str | None,
        Option("An expression whose value selects the shard, when `url` is a list.", syntax="expression"),
    ] = None
    fallback: Annotated[
        Secret | None, Option("The URL for events whose fields do not give a valid `url` or `shard_key`.")
    ] = None
    compression: Annotated[Compression, Option("The compression of the request body.")] = "none"
    headers: Annotated[dict[str, Secret] | None, Option("Extra HTTP request headers.")] = None

    @property
    def method(self) -> str:
        return "POST"

    @property
    def content_type(self) -> str:
        return "application/json"

    @property
    def client(self) -> HttpClient:
        """The client of the request that is being made."""
        return self._client

    def encode(self, batch: Batch) -> bytes:
        """Return the request's body, before compression."""
        raise Fatal(f"{type(self).__name__} must define encode()")

    def request_url(self, url: Url, batch: Batch) -> Url:
        """Return where to send the batch. `url` is the option's, with its fields filled in."""
        return url

    def request_headers(self, url: Url, body: bytes) -> Mapping[str, str]:
        """Return further headers, such as a signature. `body` is as it will be sent."""
        return {}

    def status_of(self, response: HttpResponse) -> int:
        """Return the status that a response other than 2xx stands for in this protocol."""
        return response.status

    def judge(self, response: HttpResponse, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        """Read a 2xx response, and raise or return as `send` does. If it cannot be read, all are retried."""
        return None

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
                yield from Url.check("url", re.sub(r"\{[^}]*\}", "x", url))
        if self.fallback:
            yield from Url.check("fallback", self.fallback.reveal())
        if len(set(self._urls)) < max(len(self._urls), 1):
            yield Problem("url", "list at least one URL, and none twice")
        elif len(self._urls) > 1 and self.shard_key is None:
            yield Problem(
                "url", 'several URLs are shards; add shard_key = "FIELD", or give each a sink for copies'
            )
        yield from self.check_credentials(self.headers or {})

    def plan(self, plan: Plan) -> None:
        for problem in HttpSink.check(self):  # a subclass's `check` may have left these out
            plan.give_up(problem.place, problem.message)
        fallback = self.fallback.reveal() if self.fallback else None
        self._templates = [
            plan.template("url", url, lambda value: quote(value, ""), fallback=fallback, dialect=self.dialect)
            for url in self._urls
        ]
        for url in [*(template.literals[0] for template in self._templates), fallback or ""]:
            plan.writes("url", "address", address_of(url))
        self._shards = None
        if self.shard_key is not None and self._urls:
            self._shards = Shards(self._urls, plan.expression("shard_key", self.shard_key, self.dialect))

    @property
    def is_routed(self) -> bool:
        if "_templates" not in vars(self):
            raise Fatal(f"{type(self).__name__}.plan() must call super().plan(plan)")
        return self._shards is not None or not self._templates[0].is_fixed

    def route(self, batch: Batch) -> Routed:
        if not self._shards:
            return self._templates[0].split(batch) if batch else {}
        *shards, keyless = self._shards.split(batch)
        routed = [
            template.split(part) for template, part in zip(self._templates, shards, strict=True) if part
        ]
        if keyless and self.fallback:
            routed.append({Destination(self.fallback.reveal(), "the fallback"): keyless})
        elif keyless:
            routed.append({Destination("", problem="it cannot be routed: its shard_key is null"): keyless})
        groups: dict[Destination, list[Batch]] = {}
        for parts in routed:
            for destination, part in parts.items():
                groups.setdefault(destination, []).append(part)
        return {destination: merge(parts) for destination, parts in groups.items()}

    def send_to(self, address: str, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        client = self._client = self._client_for(address)
        body = compress(self.encode(batch), self.compression)
        url = self.request_url(parse_url(address), batch)
        headers = {**content_headers(self.content_type, self.compression), **self.request_headers(url, body)}
        response = client.request(self.method, url, body, headers, self.max_response_size)
        # A response that the plugin cannot read says nothing against the events.
        try:
            if response.is_2xx:
                return self.judge(response, batch)
            status = self.status_of(response)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            client.raise_for_status(response)
            cause = client.redact(explain(error))[:MAX_EXCERPT_LENGTH]
            raise client.unexpected(response, f"what this sink can read ({cause})") from None
        if not 200 <= status < 300:
            client.raise_for_status(response, status)
        return None

    # These are made on first use, by each thread's copy, so that a plugin's `open` need not call super().
    @functools.cached_property
    def _clients(self) -> dict[str, HttpClient]:
        return {}

    @functools.cached_property
    def _client_for(self) -> Callable[[str], HttpClient]:
        return functools.lru_cache(MAX_CACHED_URLS)(self._find_client)

    @functools.cached_property
    def _urls_by_prefix(self) -> dict[str, str]:
        return {template.literals[0]: url for template, url in zip(self._templates, self._urls, strict=True)}

    def _find_client(self, address: str) -> HttpClient:
        """Return the client of the configured URL that `address` was made from.

        Each configured URL has its own client, which sends that URL's credentials and redacts its secrets.
        """
        prefixes = self._urls_by_prefix
        prefix = max(filter(address.startswith, prefixes), key=len, default=None)
        url = (
            address
            if prefix is None or (self.fallback and address == self.fallback.reveal())
            else prefixes[prefix]
        )
        if url not in self._clients:
            client = self.new_client(url, self.headers)
            if self._clients:  # each pool of connections holds a megabyte of CA certificates
                client.share_connections(next(iter(self._clients.values())))
            self._clients[url] = client
        return self._clients[url]

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
