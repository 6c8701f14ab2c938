"""The options of every sink that speaks HTTP."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

import logferry
from logferry import Option, Problem, Secret, Tls
from logferry_plugins.sinks.http_client import HttpClient
from logferry_plugins.sinks.http_transport import Transport

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESERVED_HEADERS = ("content-length", "transfer-encoding")
Compression = Annotated[Literal["none", "gzip", "zstd"], Option("The compression of the request body.")]
GzipCompression = Annotated[Literal["none", "gzip"], Option("The compression of the request body.")]


def compressed(body: bytes, content_type: str, compression: str) -> tuple[bytes, dict[str, str]]:
    """Return the body, compressed if asked, and its Content-Type and Content-Encoding headers."""
    if compression == "none":
        return body, {"Content-Type": content_type}
    compress = compress_zstd if compression == "zstd" else compress_gzip
    return compress(body), {"Content-Type": content_type, "Content-Encoding": compression}


def compress_gzip(body: bytes) -> bytes:
    # ISA-L compresses as well as zlib's fastest level, in half the time.
    from isal import igzip

    return igzip.compress(body, compresslevel=1, mtime=0)


def compress_zstd(body: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.compress(body, level=1)


class ConnectionOptions(logferry.Options):
    tls: Annotated[Tls | None, Option("TLS settings. Default: trust the system's CA certificates.")] = None
    timeout: Annotated[
        logferry.Duration,
        Option(
            "The timeout for connecting, and for a request that makes no progress.",
            min=0.001,
            max=86400,
        ),
    ] = logferry.Duration("30s")

    def transport(self) -> Transport:
        return Transport(self.tls, self.timeout)


class HttpOptions(ConnectionOptions):
    token: Annotated[Secret | None, Option("The bearer token for the `Authorization` header.")] = None
    username: Annotated[str | None, Option("The username for basic authentication.")] = None
    password: Annotated[Secret | None, Option("The password for basic authentication.")] = None

    def check_credentials(self, headers: Mapping[str, Secret]) -> Iterator[Problem]:
        yield from check_headers(headers, self.token)
        if self.password and self.username is None:
            yield Problem("password", "it needs a username; add one")
        has_header = any(name.lower() == "authorization" for name in headers)
        if [self.token is not None, self.username is not None, has_header].count(True) > 1:
            yield Problem("", "give only one of token, username and an Authorization header")

    def client(
        self, url: str, headers: Mapping[str, Secret] | None = None, transport: Transport | None = None
    ) -> HttpClient:
        return HttpClient(
            url,
            transport or self.transport(),
            headers=headers,
            token=self.token,
            username=self.username,
            password=self.password,
        )


def check_headers(headers: Mapping[str, Secret], token: Secret | None) -> Iterator[Problem]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _RESERVED_HEADERS:
            yield Problem(f"headers.{name}", "a header of this name cannot be set")
    values = {f"headers.{name}": value for name, value in headers.items()} | (
        {"token": token} if token else {}
    )
    for option, value in values.items():
        if not re.fullmatch(r"[\t\x20-\x7e]*", value.reveal().strip()):
            yield Problem(option, "a header holds only printable ASCII, on one line")
    if token and not token.reveal().strip():
        yield Problem("token", "it is empty; check the variable that fills it")
