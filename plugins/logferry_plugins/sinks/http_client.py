"""An HTTP client for sinks: credentials, and what each response means for delivery."""

import base64
import time
from collections.abc import Mapping
from contextlib import suppress

import logferry
from logferry import Reject, Retry, Secret
from logferry_plugins.sinks.http_transport import Response, Site, Transport, TransportError
from logferry_plugins.sinks.http_url import Url, parse_url

MAX_RESPONSE_SIZE = 64 << 10
MAX_EXCERPT_LENGTH = 200
_VERDICTS: dict[int, type[Retry | Reject]] = {
    **dict.fromkeys((400, 422), Reject),
    **dict.fromkeys((403, 408, 500, 502, 504), logferry.RequestFailed),
    404: logferry.NotFound,
    413: logferry.TooLarge,
}
_ADVICE = {
    401: "check the credentials",
    403: "check the credentials' rights, and any firewall's rules",
    404: "check the URL",
    405: "check the URL and the method",
    407: "check the proxy's credentials",
    415: "check the format and the compression",
}


def verdict_for(status: int) -> type[Retry | Reject]:
    """What a status other than 2xx means for the events."""
    return _VERDICTS.get(status, Retry)


class HttpClient:
    """Sends requests to one server, with its credentials and cookies. It follows no redirect.

    The clients of one thread may share a transport.
    """

    def __init__(
        self,
        url: str,
        transport: Transport,
        *,
        headers: Mapping[str, Secret] | None = None,
        token: Secret | None = None,
        username: str | None = None,
        password: Secret | None = None,
    ) -> None:
        self.url = parse_url(url)
        self.server = f"{self.url.scheme}://{self.url.netloc}"
        self._transport, self._site = transport, Site(self.url)
        self._headers, self._token, self._username, self._password = headers or {}, token, username, password

    def close(self) -> None:
        self._transport.close()

    def request(
        self,
        method: str,
        url: Url,
        body: bytes | None,
        headers: Mapping[str, str],
        max_response_size: int = MAX_RESPONSE_SIZE,
    ) -> Response:
        """Reads up to `max_response_size` bytes of the response. Raises Retry if none comes."""
        headers = {"User-Agent": "logferry", **headers, **self._own_headers()}
        try:
            return self._transport.request(self._site, method, url, body, headers, max_response_size)
        except TransportError as error:
            verdict = logferry.RequestFailed if error.was_sending else Retry
            raise verdict(f"no answer from {self.server}: {self.redact(str(error))}") from None

    def raise_for_status(self, response: Response, means: int | None = None) -> None:
        """Raise the verdict for a failed response. `means` replaces a status that a protocol redefines."""
        if response.is_2xx:
            return
        reason, status = self._describe(response), means or response.status
        verdict = verdict_for(status)
        if issubclass(verdict, Reject):
            raise verdict(reason)
        advice = "redirects are not followed, so give the final URL" if status < 400 else _ADVICE.get(status)
        raise verdict(f"{reason}; {advice}" if advice else reason, after=_retry_after(response))

    def unexpected(self, response: Response, wanted: str) -> Retry:
        """The verdict for a 2xx whose body is not the protocol's success, such as a sign-in page."""
        if response.error:
            return logferry.RequestFailed(f"{self._describe(response)}, but {self.redact(response.error)}")
        return Retry(f"{self._describe(response)}, which is not {wanted}; check the URL and the credentials")

    def redact(self, text: str) -> str:
        """Hide this client's credentials and URL in a text, since servers and libraries quote requests."""
        secrets = [
            *(word for value in self._own_headers().values() for word in (value, *value.split()[1:])),
            self._password.reveal() if self._password else "",
            self.url.credentials[1],
        ]
        return logferry.redact(text, secrets, url=str(self.url))

    def _describe(self, response: Response) -> str:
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
        return headers | {name: value.reveal().strip() for name, value in self._headers.items()}


def _basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode(errors="surrogateescape")).decode()


def _retry_after(response: Response) -> float:
    """The seconds that Retry-After asks for, as a number or as a date."""
    value = response.header("Retry-After")
    if not value or value.isdecimal():
        return float(value[:9] or 0)
    from email.utils import mktime_tz, parsedate_tz  # slow to import

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0
