"""The options of every sink that speaks HTTP."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

import logferry
from logferry import Option, Problem, Secret
from logferry_plugins.sinks.http_client import HttpClient

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESERVED_HEADERS = ("content-length", "transfer-encoding")
Compression = Annotated[Literal["none", "gzip"], Option("The compression of the request body.")]


def compressed(body: bytes, content_type: str, compression: str) -> tuple[bytes, dict[str, str]]:
    """Return the body, compressed if asked, and its Content-Type and Content-Encoding headers."""
    if compression == "none":
        return body, {"Content-Type": content_type}
    # ISA-L compresses as well as zlib's fastest level, in half the time.
    from isal import igzip

    return igzip.compress(body, compresslevel=1, mtime=0), {
        "Content-Type": content_type,
        "Content-Encoding": "gzip",
    }


class Tls(logferry.Options):
    ca_file: Annotated[Path | None, Option("CA certificates (PEM) to trust instead of the system's.")] = None
    cert_file: Annotated[Path | None, Option("The client certificate (PEM), for mutual TLS.")] = None
    key_file: Annotated[Path | None, Option("The client's private key, unless `cert_file` includes it.")] = (
        None
    )
    key_password: Annotated[Secret | None, Option("The password of an encrypted private key.")] = None
    verify: Annotated[
        bool,
        Option("Verify the server's certificate and hostname. `false` is insecure: it accepts any server."),
    ] = True

    def check(self) -> Iterator[Problem]:
        files = {"ca_file": self.ca_file, "cert_file": self.cert_file, "key_file": self.key_file}
        unreadable = {option: path for option, path in files.items() if path and not os.access(path, os.R_OK)}
        for option, path in unreadable.items():
            yield Problem(option, f"cannot read {path}; check the path and its permissions")
        if self.key_file and not self.cert_file:
            yield Problem("key_file", "it needs cert_file; add that")
        elif not unreadable:
            try:
                self.context()
            except OSError as error:
                yield Problem(
                    "",
                    f"{error}; the files must be PEM, and the key and its password must fit the certificate",
                )

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Always pass a password, even an empty one. Without it OpenSSL would prompt on the terminal.
        if self.cert_file:
            password = self.key_password.reveal() if self.key_password else ""
            context.load_cert_chain(self.cert_file, self.key_file, lambda: password)
        return context


class ConnectionOptions(logferry.Options):
    tls: Annotated[Tls | None, Option("TLS settings. Default: trust the system's CA certificates.")] = None
    timeout: Annotated[
        logferry.Duration,
        Option(
            "The timeout for each of connecting, sending the request and reading the response.",
            min=0.001,
            max=86400,
        ),
    ] = logferry.Duration("30s")

    def tls_for(self, url: str) -> ssl.SSLContext | None:
        return (self.tls or Tls()).context() if url.lower().startswith("https:") else None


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
        self, url: str, headers: Mapping[str, Secret] | None = None, tls: ssl.SSLContext | None = None
    ) -> HttpClient:
        return HttpClient(
            url,
            tls=tls or self.tls_for(url),
            timeout=self.timeout,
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
