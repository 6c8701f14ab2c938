import json
import re
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple
from urllib.parse import parse_qsl, urlencode

import logferry
from logferry import (
    Batch,
    ConnectionOptions,
    Destination,
    HttpResponse,
    Option,
    Problem,
    Reject,
    Retry,
    Secret,
    Url,
    kernels,
)
from logferry_plugins.sinks import sls_signing

TAG, TOPIC, SOURCE = "__tag__:", "__topic__", "__source__"
PROJECT, LOGSTORE, HASH_KEY = (
    f"{TAG}__sls_etl_output_{name}__" for name in ("project", "logstore", "hash_key")
)
NAME_PATTERNS = {
    "project": re.compile(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]"),
    "logstore": re.compile(r"[a-z0-9][a-z0-9_-]{0,61}[a-z0-9]"),
}
# The published limits of a request vary. These are the strictest.
MAX_LOGS_PER_REQUEST, MAX_REQUEST_SIZE = 4096, 2_000_000
MAX_CACHED_LOGSTORES = 1024
# After this many rejected events, stop bisecting and retry, since an outage is the likelier cause.
MAX_REJECTIONS = 16
# Error codes that blame no event, whatever status they come with, and the status to treat each as.
STATUS_BY_ERROR_CODE = {
    "RequestTimeTooSkewed": 503,
    "RequestTimeExpired": 503,
    "PostBodyTooLarge": 413,
    "WriteQuotaExceed": 429,
    "ShardWriteQuotaExceed": 429,
    "ProjectQuotaExceed": 429,
    "ServerBusy": 503,
    "Unauthorized": 401,
    "InvalidAccessKeyId": 401,
    "SignatureNotMatch": 401,
    "SecurityTokenExpired": 401,
    "ProjectForbidden": 401,
}

Verdicts = dict[int, Retry | Reject]


class ShardRanges(NamedTuple):
    """The hash key ranges of a logstore's writable shards, as last listed."""

    listed_at: float
    begin_keys: list[str]
    router: "kernels.RangeRouter"


class Sls(logferry.Sink, ConnectionOptions, name="sls"):
    """Write to Alibaba Cloud Simple Log Service. An event may set its project, logstore and hash key."""

    endpoint: Annotated[
        str,
        Option(
            "The endpoint, like `cn-hangzhou.log.aliyuncs.com`. HTTPS is used unless it starts with "
            "`http://`."
        ),
    ]
    project: Annotated[str, Option("The project for events that do not name their own.")]
    logstore: Annotated[str, Option("The logstore for events that do not name their own.")]
    access_key_id: Annotated[Secret, Option("The AccessKey ID.")]
    access_key_secret: Annotated[Secret, Option("The AccessKey secret.")]
    security_token: Annotated[Secret | None, Option("The security (STS) token of a temporary AccessKey.")] = (
        None
    )
    region: Annotated[
        str | None, Option("The region. If set, requests use signature version 4 instead of version 1.")
    ] = None
    fallback: Annotated[
        str | None, Option("The logstore, in `project`, for events that name an invalid project or logstore.")
    ] = None
    compression: Annotated[Literal["deflate", "zstd"], Option("The compression of the request body.")] = (
        "deflate"
    )
    shard_refresh: Annotated[
        logferry.Duration, Option("How often to refresh the shards' hash key ranges.", min=0)
    ] = logferry.Duration("10s")

    @property
    def _url(self) -> str:
        return self.endpoint if "://" in self.endpoint else f"https://{self.endpoint}"

    def check(self) -> Iterator[Problem]:
        yield from Url.check("endpoint", self._url)
        for option, kind in (("project", "project"), ("logstore", "logstore"), ("fallback", "logstore")):
            if (name := getattr(self, option)) is not None and not NAME_PATTERNS[kind].fullmatch(name):
                shortest = 3 if kind == "project" else 2
                yield Problem(
                    option, f"a {kind}'s name is {shortest} to 63 lower-case letters, digits and dashes"
                )

    @property
    def is_routed(self) -> bool:
        return True

    def route(self, batch: Batch) -> logferry.Routed:
        routed: dict[Destination, list[Batch]] = {}
        for _, group in logferry.group_by(batch, [PROJECT, LOGSTORE]):
            (project,), (logstore,) = group[:1].texts(PROJECT), group[:1].texts(LOGSTORE)
            routed.setdefault(self._destination(project, logstore), []).append(group)
        return {destination: logferry.merge(parts) for destination, parts in routed.items()}

    def _destination(self, project: bytes | None, logstore: bytes | None) -> Destination:
        given = {"project": project, "logstore": logstore}
        names = {
            kind: getattr(self, kind) if name is None else name.decode(errors="replace")
            for kind, name in given.items()
        }
        for kind, name in names.items():
            if not NAME_PATTERNS[kind].fullmatch(name):
                if self.fallback:
                    return Destination(f"{self.project}/{self.fallback}")
                return Destination("", problem=f"it cannot be routed: it names no valid {kind}")
        address = "/".join(names.values())
        return Destination(address, "" if address == f"{self.project}/{self.logstore}" else address)

    def open(self, context: logferry.Context) -> None:
        secrets = {"x-acs-security-token": self.security_token} if self.security_token else {}
        self._client = self.new_client(self._url, secrets)
        self._ranges: dict[str, ShardRanges] = {}

    def close(self) -> None:
        self._client.close()

    def send_to(self, address: str, batch: Batch) -> Verdicts:
        batch, names = logferry.number_events(batch), batch.field_names()
        parts: Mapping[str, Batch | None] = {"": batch}
        verdicts: Verdicts = {}
        if HASH_KEY in names:
            ranges = self._ranges_of(address)
            *shards, malformed = ranges.router.split(batch, HASH_KEY)
            parts = dict(zip([*ranges.begin_keys, ""], shards, strict=True))
            bad_key = Reject("its hash key is not 1 to 32 hex digits", certain=True)
            verdicts |= dict.fromkeys(logferry.event_numbers(malformed or Batch()), bad_key)
        for key, part in parts.items():
            if part:
                verdicts |= self._put_all(
                    address, key, part, [name for name in names if name.startswith(TAG)]
                )
        return verdicts

    def _put_all(self, address: str, key: str, events: Batch, tag_fields: list[str]) -> Verdicts:
        """Send one shard's events in order.

        A rejected request is bisected to find the bad events. After a retryable failure, all the remaining
        events are marked for retry without being sent.
        """
        own_tags = [name for name in tag_fields if name not in (PROJECT, LOGSTORE, HASH_KEY)]
        pending = [
            (Batch([{n.removeprefix(TAG): first[n] for n in own_tags if first.get(n) is not None}]), group)
            for first, group in logferry.group_by(events, [*own_tags, TOPIC, SOURCE])
        ]
        verdicts: Verdicts = {}
        while pending:
            tags, group = pending.pop(0)
            try:
                if len(group) > MAX_LOGS_PER_REQUEST or (len(group) > 1 and group.size > MAX_REQUEST_SIZE):
                    raise logferry.TooLarge
                (topic,), (source,) = group[:1].texts(TOPIC), group[:1].texts(SOURCE)
                self._put(
                    address, key, kernels.sls_body(group, tags, [*tag_fields, TOPIC, SOURCE], topic, source)
                )
            except Retry as outage:
                self._ranges.pop(address, None)
                return verdicts | {
                    index: outage
                    for _, rest in [(tags, group), *pending]
                    for index in logferry.event_numbers(rest)
                }
            except Reject as rejection:
                if len(group) == 1:
                    verdicts[logferry.event_numbers(group)[0]] = rejection
                elif len(verdicts) < MAX_REJECTIONS:
                    pending[:0] = [(tags, group[: len(group) // 2]), (tags, group[len(group) // 2 :])]
                else:
                    verdicts |= dict.fromkeys(
                        logferry.event_numbers(group), Retry(f"many events are refused: {rejection}")
                    )
        return verdicts

    def _put(self, address: str, key: str, body: bytes) -> None:
        headers = {
            "Content-Type": "application/x-protobuf",
            "x-log-compresstype": self.compression,
            "x-log-bodyrawsize": str(len(body)),
        }
        response = self._call(
            "POST",
            address,
            "/route" if key else "/lb",
            {"key": key} if key else {},
            headers,
            logferry.compress(body, "zstd") if self.compression == "zstd" else zlib.compress(body, 1),
        )
        if not response.is_empty and response.body != b"{}":
            raise self._client.unexpected(response, "SLS's success")

    def _ranges_of(self, address: str) -> ShardRanges:
        ranges = self._ranges.get(address)
        if ranges is None or time.monotonic() - ranges.listed_at >= self.shard_refresh:
            try:
                shards = json.loads(self._call("GET", address, "", {}, {"x-log-bodyrawsize": "0"}, b"").body)
                begin_keys = sorted(
                    shard["inclusiveBeginKey"].lower() for shard in shards if shard["status"] == "readwrite"
                )
                ranges = ShardRanges(time.monotonic(), begin_keys, kernels.RangeRouter(begin_keys))
            except (Reject, logferry.RequestFailed, ValueError, KeyError, TypeError) as error:
                raise Retry(f"cannot list the shards: {error}") from None
            if len(self._ranges) > MAX_CACHED_LOGSTORES:
                self._ranges.clear()
            self._ranges[address] = ranges
        return ranges

    def _call(
        self,
        method: str,
        address: str,
        action: str,
        query: dict[str, str],
        headers: dict[str, str],
        body: bytes,
    ) -> HttpResponse:
        project, logstore = address.split("/")
        endpoint = self._client.url
        host, path = f"{project}.{endpoint.netloc}", f"/logstores/{logstore}/shards{action}"
        headers = headers | {"Host": host, "x-log-apiversion": "0.6.0"}
        token = {"x-acs-security-token": self.security_token.reveal().strip()} if self.security_token else {}
        signed_query = dict(parse_qsl(endpoint.query, keep_blank_values=True)) | query
        request = sls_signing.UnsignedRequest(method, path, signed_query, headers | token, body)
        key = self.access_key_id.reveal().strip(), self.access_key_secret.reveal().strip()
        headers |= (
            sls_signing.sign_v4(request, *key, self.region)
            if self.region
            else sls_signing.sign_v1(request, *key)
        )
        # An IP address or localhost has no subdomains, so the project then goes only in the Host header.
        if not re.fullmatch(r"[\d.]+|.*:.*|localhost", endpoint.host):
            endpoint = endpoint._replace(host=f"{project}.{endpoint.host}")
        url = endpoint.with_path("").joined(path, urlencode(query))
        response = self._client.request(method, url, body or None, headers, max_response_size=16 << 20)
        code = ""
        with suppress(ValueError, AttributeError):
            code = str(json.loads(response.body).get("errorCode")) if response.status >= 400 else ""
        self._client.raise_for_status(response, STATUS_BY_ERROR_CODE.get(code))
        return response


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Sls]
