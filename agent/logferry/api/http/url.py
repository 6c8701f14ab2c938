"""HTTP URLs: which are valid, and how they are written in a request."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from logferry.api.options import Problem

MAX_CACHED_URLS = 1024
_URL = re.compile(
    r"(?P<scheme>https?)://(?:(?P<userinfo>[^/?#\\]*)@)?"
    r"(?P<host>\[[0-9a-f:.]+(?:%[\w.~-]+)?\]|[\w.~-]+)(?::(?P<port>[0-9]{0,5}))?"
    r"(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?(?:#.*)?",
    re.IGNORECASE,
)


class Url(NamedTuple):
    """A URL's parts. All but `userinfo` are ASCII, as they are sent."""

    scheme: str
    userinfo: str
    host: str
    port: int | None
    path: str
    query: str

    @staticmethod
    def parse(text: str) -> "Url":
        """Raises ValueError unless it is an HTTP or HTTPS URL."""
        return parse_url(text)

    @staticmethod
    def check(option: str, text: str) -> Iterator[Problem]:
        """Yield a problem unless the option's text is an HTTP or HTTPS URL."""
        try:
            parse_url(text)
        except ValueError:
            example = "https://logs.example:8443/path"
            yield Problem(option, f'this is not an HTTP URL; write it like "{example}", with no spaces')

    @property
    def netloc(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port or (443 if self.scheme == 'https' else 80)}"

    @property
    def credentials(self) -> tuple[str, str]:
        username, _, password = self.userinfo.partition(":")
        return unquote(username), unquote(password)

    def __str__(self) -> str:
        """The URL without its credentials."""
        query = f"?{self.query}" if self.query else ""
        return f"{self.scheme}://{self.netloc}{self.path or '/'}{query}"

    def joined(self, path: str, query: str = "") -> "Url":
        """Append to the path and to the query. Pass any part that comes from an event through `quote`."""
        return self._replace(
            path=self.path.rstrip("/") + _encoded(path).replace("?", "%3F") if path else self.path,
            query="&".join(filter(None, [self.query, _encoded(query)])),
        )

    def with_path(self, path: str) -> "Url":
        return self._replace(path="").joined(path)


@functools.lru_cache(MAX_CACHED_URLS)
def parse_url(url: str) -> Url:
    """Raises ValueError unless it is an HTTP or HTTPS URL."""
    parts = _URL.fullmatch(url)
    if not parts or re.search(r"[\x00-\x20]", url) or int(parts["port"] or 0) > 65535:
        raise ValueError("this is not an HTTP URL")
    host = parts["host"]
    if not host.isascii():
        host = host.encode("idna").decode()
    return Url(
        parts["scheme"].lower(),
        parts["userinfo"] or "",
        host if host.startswith("[") else host.lower(),
        int(parts["port"]) if parts["port"] else None,
        _encoded(parts["path"] or ""),
        _encoded(parts["query"] or ""),
    )


@functools.lru_cache(MAX_CACHED_URLS)
def _encoded(text: str) -> str:
    """Percent-encode what a request line cannot hold, and leave what is encoded already."""
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), "%!$&'()*+,;=:@/?", errors="surrogateescape")


def address_of(url: str) -> str:
    """The URL's host:port, to detect a sink that sends to one of this agent's own listeners."""
    with suppress(ValueError):
        return parse_url(url).address
    return ""
