"""HTTP for sinks: TLS, proxies, credentials, and what each status means for delivery."""

import base64
import functools
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import urllib3
from urllib3.util import Url, parse_url

import logferry
from logferry import Problem, Secret

MAX_RESPONSE_SIZE = 64 << 10
MAX_EXCERPT_LENGTH = 200
MAX_CACHED_URLS = 256
_ADVICE = {
    401: "check the credentials",
    403: "check the credentials and their rights",
    404: "check the URL",
    405: "check the URL and the method",
    407: "check the proxy's credentials",
    415: "check the format and the compression",
}


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def address_of(url: str) -> str:
    """The URL's host:port, to detect a sink that sends to one of this agent's own listeners."""
    with suppress(ValueError):
        parsed = parse_url(url)
        return f"{parsed.host}:{parsed.port or (443 if parsed.scheme == 'https' else 80)}"
    return ""


def check_url(option: str, url: str) -> Iterator[Problem]:
    with suppress(ValueError):
        parsed = parse_url(url)
        if parsed.scheme in ("http", "https") and parsed.host and not re.search(r"[\x00-\x20]", url):
            return
    yield Problem(
        option, 'this is not an HTTP URL; write it like "https://logs.example:8443/path", with no spaces'
    )


class HttpClient:
    """Keeps connections to one server alive. It follows no redirect, and retries nothing itself."""

    def __init__(
        self,
        url: str,
        *,
        tls: ssl.SSLContext | None,
        timeout: float,
        headers: Mapping[str, Secret] | None = None,
        token: Secret | None = None,
        username: str | None = None,
        password: Secret | None = None,
    ) -> None:
        self._url = parse_url(url)
        self._headers, self._token, self._username, self._password = headers or {}, token, username, password
        self._timeout = timeout
        self.server = f"{self._url.scheme}://{self._url.netloc}"
        settings: dict[str, Any] = {"timeout": float(timeout), "retries": False}
        if tls:
            settings |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}
            if tls.verify_mode == ssl.CERT_NONE:
                # The config turned verification off, and urllib3 would warn of it on every request.
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._pools = _pools_for(self._url, settings)
        self._pool_and_target = functools.lru_cache(MAX_CACHED_URLS)(self._find_pool_and_target)

    def close(self) -> None:
        self._pool_and_target.cache_clear()
        self._pools.clear()

    def _find_pool_and_target(self, url: str) -> tuple[urllib3.HTTPConnectionPool, str]:
        """Return the connection pool and the request target. It is cached, being as slow as a request."""
        parsed = parse_url(url)._replace(auth=None)
        is_forwarded = self._pools.proxy is not None and parsed.scheme == "http"
        return self._pools.connection_from_url(parsed.url), parsed.url if is_forwarded else parsed.request_uri

    def request(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: Mapping[str, str],
        max_response_size: int = MAX_RESPONSE_SIZE,
    ) -> Response:
        """Reads up to `max_response_size` bytes of the response. Raises Retry if none comes."""
        given = {"User-Agent": "logferry", **headers, **self._own_headers()}
        sent = dict({name.lower(): (name, value) for name, value in given.items()}.values())
        try:
            pool, target = self._pool_and_target(url)
            response = pool.urlopen(
                method, target, body, sent, redirect=False, assert_same_host=False, preload_content=False
            )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise logferry.Retry(f"no answer from {self.server}: {self.redact(_cause(error))}") from None
        content, complete = b"", False
        deadline = time.monotonic() + self._timeout
        with suppress(urllib3.exceptions.HTTPError, OSError):  # the status is usable without the body
            while not complete and len(content) < max_response_size and time.monotonic() < deadline:
                part = response.read1(max_response_size - len(content))
                content, complete = content + part, not part
        if not complete:  # the connection cannot be used again
            response.close()
        response.release_conn()
        return Response(response.status, response.headers, content)

    def raise_for_status(self, response: Response, means: int | None = None) -> None:
        """Raise the verdict for a failed response. `means` replaces a status that a protocol redefines."""
        if 200 <= response.status < 300:
            return
        excerpt = " ".join(self.redact(response.body.decode(errors="replace")).split())[:MAX_EXCERPT_LENGTH]
        reason = f"{self.server} answered {response.status}" + (f" ({excerpt})" if excerpt else "")
        status = means or response.status
        if status == 413:
            raise logferry.TooLarge(reason)
        if status in (400, 422):
            raise logferry.Reject(reason)
        advice = "redirects are not followed, so give the final URL" if status < 400 else _ADVICE.get(status)
        after = 0.0
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            after = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        verdict = logferry.NotFound if status == 404 else logferry.Retry
        raise verdict(f"{reason}; {advice}" if advice else reason, after=after)

    def redact(self, text: str) -> str:
        """Hide this client's credentials and URL in a text, since servers and libraries quote requests."""
        as_sent = self._url._replace(path=self._url.path or "/", fragment=None)
        secrets = [
            *(word for value in self._own_headers().values() for word in (value, *value.split()[1:])),
            self._password.reveal() if self._password else "",
        ]
        return logferry.redact(text, secrets, url=as_sent.url)

    def _own_headers(self) -> dict[str, str]:
        headers = {}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token.reveal().strip()}"
        elif self._username is not None:
            headers["Authorization"] = _basic(
                self._username, self._password.reveal() if self._password else ""
            )
        elif self._url.auth:
            headers["Authorization"] = _basic(*map(unquote, self._url.auth.partition(":")[::2]))
        return headers | {name: value.reveal().strip() for name, value in self._headers.items()}


def _basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode(errors="surrogateescape")).decode()


def _pools_for(url: Url, settings: dict[str, Any]) -> urllib3.PoolManager:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return urllib3.PoolManager(**settings)
    import urllib.request  # slow to import

    proxies = urllib.request.getproxies()
    address = proxies.get(str(url.scheme)) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(str(url.netloc)):
        return urllib3.PoolManager(**settings)
    address = address if "://" in address else f"http://{address}"
    if list(check_url("", address)):
        raise logferry.Fatal(f"the proxy variable for {url.scheme} is not an HTTP URL")
    proxy = parse_url(address)
    headers = (
        {"Proxy-Authorization": _basic(*map(unquote, proxy.auth.partition(":")[::2]))} if proxy.auth else {}
    )
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers, **settings)


def _cause(error: BaseException) -> str:
    """Describe the underlying error, which urllib3 wraps in several layers."""
    through_proxy = isinstance(error, urllib3.exceptions.ProxyError)
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); check the URL, or set tls.ca_file"
    description = getattr(error, "strerror", None) or str(error)
    prefix = "through the proxy, " if through_proxy else ""
    return f"{prefix}{description}; check the URL, and that the server is up"
