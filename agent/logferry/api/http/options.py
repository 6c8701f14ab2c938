"""The options of a component that makes HTTP requests."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from logferry.api.http.client import HttpClient
from logferry.api.http.headers import HEADER_NAME, HEADER_VALUE
from logferry.api.option_types import Duration
from logferry.api.options import Option, Options, Problem
from logferry.api.secret import Secret
from logferry.api.tls import Tls

_RESERVED_HEADERS = ("content-length", "transfer-encoding")


class ConnectionOptions(Options):
    tls: Annotated[Tls | None, Option("TLS settings. Default: trust the system's CA certificates.")] = None
    timeout: Annotated[
        Duration,
        Option(
            "The timeout for connecting, and for a request that makes no progress.",
            min=0.001,
            max=86400,
        ),
    ] = Duration("30s")

    def new_client(self, url: str, headers: Mapping[str, Secret] | None = None) -> HttpClient:
        return HttpClient(url, tls=self.tls, timeout=self.timeout, headers=headers)

    @staticmethod
    def check_headers(headers: Mapping[str, Secret], token: Secret | None = None) -> Iterator[Problem]:
        """Check the values of the options `headers` and `token`."""
        for name in headers:
            if not HEADER_NAME.fullmatch(name) or name.lower() in _RESERVED_HEADERS:
                yield Problem(f"headers.{name}", "a header of this name cannot be set")
        values = {f"headers.{name}": value for name, value in headers.items()} | (
            {"token": token} if token else {}
        )
        for option, value in values.items():
            if not HEADER_VALUE.fullmatch(value.reveal().strip()):
                yield Problem(option, "a header holds only printable ASCII, on one line")
        if token and not token.reveal().strip():
            yield Problem("token", "it is empty; check the variable that fills it")


class HttpOptions(ConnectionOptions):
    token: Annotated[Secret | None, Option("The bearer token for the `Authorization` header.")] = None
    username: Annotated[str | None, Option("The username for basic authentication.")] = None
    password: Annotated[Secret | None, Option("The password for basic authentication.")] = None

    def check_credentials(self, headers: Mapping[str, Secret]) -> Iterator[Problem]:
        yield from self.check_headers(headers, self.token)
        if self.password and self.username is None:
            yield Problem("password", "it needs a username; add one")
        has_header = any(name.lower() == "authorization" for name in headers)
        if [self.token is not None, self.username is not None, has_header].count(True) > 1:
            yield Problem("", "give only one of token, username and an Authorization header")

    def new_client(self, url: str, headers: Mapping[str, Secret] | None = None) -> HttpClient:
        return HttpClient(
            url,
            tls=self.tls,
            timeout=self.timeout,
            headers=headers,
            token=self.token,
            username=self.username,
            password=self.password,
        )
