"""An HTTP client for plugins: credentials, and what each response means for delivery."""

import base64
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urlencode

from logferry.api.compression import Compression, compress
from logferry.api.errors import NotFound, Reject, RequestFailed, Retry, TooLarge
from logferry.api.http.response import HttpResponse, TransportError
from logferry.api.http.url import Url, parse_url
from logferry.api.option_types import Duration
from logferry.api.secret import Secret
from logferry.api.tls import Tls
from logferry.messages.redaction import redact

MAX_RESPONSE_SIZE = 64 << 10
MAX_EXCERPT_LENGTH = 200
_VERDICTS: dict[int, type[Retry | Reject]] = {
    **dict.fromkeys((400, 422), Reject),
    **dict.fromkeys((403, 408, 500, 502, 504), RequestFailed),
    404: NotFound,
    413: TooLarge,
}
_ADVICE = {
    401: "check the credentials",
    403: "check the credentials' rights, and any firewall's rules",
    404: "check the URL",
    405: "check the URL and the method",
    407: "check the proxy's credentials",
    415: "check the format and the compression",
}


class HttpClient:
    """Sends requests to one server, with its credentials and cookies. It follows no redirect.

    It is for one thread at a time, and keeps its connections alive until `close`.
    """

    def __init__(
        self,
        url: str,
        *,
        tls: Tls | None = None,
        timeout: float = 30,
        headers: Mapping[str, Secret] | None = None,
        token: Secret | None = None,
        username: str | None = None,
        password: Secret | None = None,
    ) -> None:
        from logferry.api.http.transport import Site, Transport  # loads libcurl

        self.url = parse_url(url)
        self.server = f"{self.url.scheme}://{self.url.netloc}"
        self._transport, self._site = Transport(tls, Duration(timeout)), Site(self.url)
        self._headers, self._token, self._username, self._password = headers or {}, token, username, password

    def close(self) -> None:
        self._transport.close()

    def share_connections(self, other: "HttpClient") -> None:
        """Use the other client's connections, TLS settings and timeout. Each keeps its own credentials."""
        self._transport.close()
        self._transport = other._transport

    def get(
        self,
        url: Url | str = "",
        query: Mapping[str, object] | None = None,
        max_response_size: int = 64 << 20,
    ) -> HttpResponse:
        """Return a 2xx response, whole, or raise the verdict. Parameters that are None are left out."""
        parameters = urlencode(
            {name: value for name, value in (query or {}).items() if value is not None}, True
        )
        response = self.request("GET", self._resolve(url).joined("", parameters), None, {}, max_response_size)
        self.raise_for_status(response)
        if not response.is_complete:
            cause = self.redact(response.error) or f"it is over {max_response_size} bytes"
            raise RequestFailed(f"the response of {self.server} is not whole: {cause}")
        return response

    def post(
        self,
        url: Url | str,
        body: bytes,
        content_type: str,
        compression: Compression = "none",
        headers: Mapping[str, str] | None = None,
        max_response_size: int = MAX_RESPONSE_SIZE,
    ) -> HttpResponse:
        """Like `request`, and compresses the body."""
        headers = {**content_headers(content_type, compression), **(headers or {})}
        return self.request("POST", url, compress(body, compression), headers, max_response_size)

    def request(
        self,
        method: str,
        url: Url | str = "",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        max_response_size: int = MAX_RESPONSE_SIZE,
    ) -> HttpResponse:
        """Return the response, whatever its status, up to `max_response_size`. Raises Retry if none comes.

        A `url` that is text is a path to append to the client's URL, or a whole URL on the same server.
        """
        return self._send(method, url, body, headers, max_response_size)

    def stream(
        self, url: Url | str, receive: Callable[[bytes], bool], headers: Mapping[str, str] | None = None
    ) -> HttpResponse:
        """GET a response that has no set end. Return it as `request` does, but with no body if it is 2xx.

        `receive` gets such a body in parts, and b"" about once a second. It returns whether to go on, and
        what it raises comes out of this call. The timeout applies only until the headers have come.
        """
        return self._send("GET", url, None, headers, MAX_RESPONSE_SIZE, receive)

    def _send(
        self,
        method: str,
        url: Url | str,
        body: bytes | None,
        headers: Mapping[str, str] | None,
        max_response_size: int,
        receive: Callable[[bytes], bool] | None = None,
    ) -> HttpResponse:
        url = self._resolve(url)
        headers = {"User-Agent": "logferry", **(headers or {}), **self._own_headers()}
        try:
            return self._transport.request(self._site, method, url, body, headers, max_response_size, receive)
        except TransportError as error:
            verdict = RequestFailed if error.was_sending else Retry
            raise verdict(f"no answer from {self.server}: {self.redact(str(error))}") from None

    @staticmethod
    def verdict_for(status: int) -> type[Retry | Reject]:
        """What a status other than 2xx means for the events."""
        return _VERDICTS.get(status, Retry)

    def raise_for_status(self, response: HttpResponse, means: int | None = None) -> None:
        """Raise the verdict for a failed response. `means` replaces a status that a protocol redefines."""
        if response.is_2xx:
            return
        reason, status = self._describe(response), means or response.status
        verdict = self.verdict_for(status)
        if issubclass(verdict, Reject):
            raise verdict(reason)
        advice = "redirects are not followed, so give the final URL" if status < 400 else _ADVICE.get(status)
        raise verdict(f"{reason}; {advice}" if advice else reason, after=_retry_after(response))

    def unexpected(self, response: HttpResponse, wanted: str) -> Retry:
        """The verdict for a 2xx whose body is not the protocol's success, such as a sign-in page."""
        if response.error:
            return RequestFailed(f"{self._describe(response)}, but {self.redact(response.error)}")
        return Retry(f"{self._describe(response)}, which is not {wanted}; check the URL and the credentials")

    def redact(self, text: str) -> str:
        """Hide this client's credentials and URL in a text, since servers and libraries quote requests."""
        secrets = [
            *(word for value in self._own_headers().values() for word in (value, *value.split()[1:])),
            self._password.reveal() if self._password else "",
            self.url.credentials[1],
        ]
        return redact(text, secrets, url=str(self.url))

    def _resolve(self, url: Url | str) -> Url:
        if isinstance(url, Url):
            return url
        if not url.lower().startswith(("http://", "https://")):
            path, _, query = url.partition("?")
            return self.url.joined(path and "/" + path.removeprefix("/"), query)
        whole = parse_url(url)
        # Such a URL often comes from a response, as the link to a next page does.
        if (whole.scheme, whole.address) != (self.url.scheme, self.url.address):
            raise ValueError(f"{whole.scheme}://{whole.netloc} must not get the credentials of {self.server}")
        return whole

    def _describe(self, response: HttpResponse) -> str:
        text = self.redact(response.body[:MAX_RESPONSE_SIZE].decode(errors="replace"))
        excerpt = " ".join(text.split())[:MAX_EXCERPT_LENGTH]
        return f"{self.server} answered {response.status}" + (f" ({excerpt})" if excerpt else "")

    def _own_headers(self) -> dict[str, str]:
        headers = {}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token.reveal().strip()}"
        elif self._username is not None:
            headers["Authorization"] = _basic(
                self._username, self._password.reveal() if self._password else ""
            )
        elif self.url.userinfo:
            headers["Authorization"] = _basic(*self.url.credentials)
        for name, secret in self._headers.items():
            headers[name] = secret.reveal().strip()
        return headers


def content_headers(content_type: str, compression: Compression) -> dict[str, str]:
    return {"Content-Type": content_type} | (
        {} if compression == "none" else {"Content-Encoding": compression}
    )


def _basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode(errors="surrogateescape")).decode()


def _retry_after(response: HttpResponse) -> float:
    """The seconds that Retry-After asks for, as a number or as a date."""
    value = response.header("Retry-After")
    if not value or value.isdecimal():
        return float(value[:9] or 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0
