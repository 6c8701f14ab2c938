"""Carries HTTP requests with libcurl: connections, TLS, proxies and cookies."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import pycurl

from logferry.api.http.curl_options import (
    connection_options,
    proxy_for,
    proxy_options,
    tls_options,
    upload_buffer_size,
)
from logferry.api.http.headers import check_headers
from logferry.api.http.response import HttpResponse, TransportError
from logferry.api.http.streaming import Stream
from logferry.api.http.url import Url
from logferry.api.http.watchdog import Watchdog
from logferry.api.tls import Tls

_UNTRUSTED_ERRORS = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_PINNEDPUBKEYNOTMATCH)
_CONNECT_ERRORS = (
    pycurl.E_COULDNT_RESOLVE_PROXY,
    pycurl.E_COULDNT_RESOLVE_HOST,
    pycurl.E_COULDNT_CONNECT,
    pycurl.E_OPERATION_TIMEDOUT,
    pycurl.E_SSL_CONNECT_ERROR,
    *_UNTRUSTED_ERRORS,
)


class Site:
    """What belongs to one server: its proxy, and its cookies, which libcurl alone would not keep by port."""

    def __init__(self, url: Url) -> None:
        self.proxy = proxy_for(url)
        self.uses_tls = url.scheme == "https" or (self.proxy is not None and self.proxy.scheme == "https")
        self.cookies = pycurl.CurlShare()
        self.cookies.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_COOKIE)


class Transport:
    """Keeps connections alive, for one thread. It releases the GIL while it waits.

    If a kept connection turns out to be closed, libcurl sends the request again on a new one. Nothing else
    is sent twice.
    """

    def __init__(self, tls: Tls | None, timeout: float) -> None:
        self._tls, self._timeout = tls or Tls(), timeout
        self._handle = _Handle(self._tls, timeout)
        # By address. pycurl cannot remove a pin, so each server that needs one has its own handle.
        self._pinned: dict[str, _Handle] = {}

    def close(self) -> None:
        for handle in (self._handle, *self._pinned.values()):
            handle.close()

    def request(
        self,
        site: Site,
        method: str,
        url: Url,
        body: bytes | None,
        headers: Mapping[str, str],
        max_response_size: int,
        receive: Callable[[bytes], bool] | None = None,
    ) -> HttpResponse:
        """Of two headers whose names differ only in case, the later is sent."""
        request = site, method, url, body, headers, max_response_size, receive
        handle = self._pinned.get(url.address, self._handle) if self._pinned else self._handle
        try:
            return handle.request(*request)
        except TransportError as error:
            if error.code not in _UNTRUSTED_ERRORS or url.scheme != "https" or not self._renew_pin(site, url):
                raise
        return self._pinned.get(url.address, self._handle).request(*request)

    def _renew_pin(self, site: Site, url: Url) -> bool:
        """After a certificate was refused, return whether another try may accept it."""
        from logferry.api.http.common_name import pin_by_common_name  # seldom needed

        if old := self._pinned.pop(url.address, None):
            old.close()
        options = connection_options(self._timeout) | tls_options(self._tls) | proxy_options(site.proxy)
        if pin := pin_by_common_name(url, options):
            self._pinned[url.address] = _Handle(self._tls, self._timeout, pin)
        return bool(old or pin)


class _Handle:
    """One libcurl handle, with its connections. With `pin`, the server must have that public key."""

    def __init__(self, tls: Tls, timeout: float, pin: str | None = None) -> None:
        self._tls, self._timeout, self._pin = tls, timeout, pin
        self._watchdog = Watchdog(timeout)
        self._site: Site | None = None
        self._has_tls_options = False
        self._headers: Mapping[str, str] | None = None
        self._lines: list[bytes] = []
        self._body, self._max_body_size = bytearray(), 0
        self._stream: Stream | None = None
        self._tunnel_lines = 0
        self._curl = pycurl.Curl()
        self._set(connection_options(timeout))
        self._set(
            {
                pycurl.NOPROGRESS: False,
                pycurl.SOCKOPTFUNCTION: self._watchdog.on_socket,
                pycurl.PREREQFUNCTION: self._on_connected,
                pycurl.XFERINFOFUNCTION: self._on_progress,
                pycurl.HEADERFUNCTION: self._lines.append,
                pycurl.WRITEFUNCTION: self._on_body,
            }
        )

    def close(self) -> None:
        self._curl.close()

    def request(
        self,
        site: Site,
        method: str,
        url: Url,
        body: bytes | None,
        headers: Mapping[str, str],
        max_response_size: int,
        receive: Callable[[bytes], bool] | None = None,
    ) -> HttpResponse:
        curl = self._curl
        if site is not self._site:
            self._switch_to(site)
        if headers != self._headers:
            self._set_headers(headers)
        curl.setopt(pycurl.URL, str(url))
        curl.setopt(pycurl.CUSTOMREQUEST, method)
        if body is None:
            curl.setopt(pycurl.HTTPGET, True)
        else:
            curl.setopt(pycurl.POSTFIELDS, body)
            curl.setopt(pycurl.UPLOAD_BUFFERSIZE, upload_buffer_size(body))
        curl.setopt(pycurl.NOBODY, method == "HEAD")  # or it would wait for the body that the headers promise
        self._max_body_size = max_response_size
        self._stream = Stream(receive, self._has_2xx_headers) if receive else None
        self._watchdog.reset()
        code, message = pycurl.E_OK, ""
        try:
            curl.perform()
        except pycurl.error as error:
            code, message = int(error.args[0]), str(error.args[-1])
        curl.setopt(pycurl.POSTFIELDS, b"")  # or the handle would keep the body alive
        status, lines = curl.getinfo(pycurl.RESPONSE_CODE), _final_headers(self._lines)
        content, is_over_limit = bytes(self._body), len(self._body) > max_response_size
        self._lines.clear()
        self._body.clear()
        if self._stream and self._stream.error:
            raise self._stream.error
        if self._stream and self._stream.is_stopped:
            return HttpResponse(status, lines or [], b"", False, "")
        if status < 200 or lines is None or not self._watchdog.is_connected:
            raise self._error(site, code, message)
        # libcurl stops sending when a response closes the connection, even one that claims success.
        if status < 300 and body and curl.getinfo(pycurl.SIZE_UPLOAD_T) < len(body):
            raise self._error(site, code, f"its {status} came before it had taken the whole request")
        cut_short = self._cause(code, message) if code and not is_over_limit else ""
        return HttpResponse(status, lines, content[:max_response_size], not code, cut_short)

    def _has_2xx_headers(self) -> bool:
        """libcurl gives no status while it runs. A proxy's 200 for a tunnel comes before `is_connected`."""
        statuses = [line for line in self._lines[self._tunnel_lines :] if line.startswith(b"HTTP/")]
        is_2xx = bool(statuses) and statuses[-1].partition(b" ")[2].startswith(b"2")
        return self._watchdog.is_connected and is_2xx and _final_headers(self._lines) is not None

    def _on_connected(self, *addresses: object) -> int:
        self._tunnel_lines = len(self._lines)
        return self._watchdog.on_connected()

    def _on_progress(self, to_receive: int, received: int, to_send: int, sent: int) -> bool:
        if self._stream and self._stream.has_begun():
            return not self._stream.feed(b"")
        return self._watchdog.on_progress(to_receive, received, to_send, sent)

    def _on_body(self, part: bytes) -> int | None:
        if self._stream and self._stream.has_begun():
            return None if self._stream.feed(part) else 0
        self._body += part
        return 0 if len(self._body) > self._max_body_size else None

    def _set(self, options: Mapping[int, Any]) -> None:
        for option, value in options.items():
            self._curl.setopt(option, value)

    def _set_headers(self, headers: Mapping[str, str]) -> None:
        check_headers(headers.items())
        self._headers = None
        by_name = {name.lower(): (name, value) for name, value in headers.items()}
        # libcurl joins these cookies with the server's, in one header.
        self._curl.setopt(pycurl.COOKIE, by_name.pop("cookie", (None, None))[1])
        # To libcurl, "Name;" is a header with no value, and "Name:" removes one of its own.
        lines = [f"{name}: {value}" if value else f"{name};" for name, value in by_name.values()]
        self._curl.setopt(pycurl.HTTPHEADER, [*lines, "Expect:"])
        self._headers = dict(headers)

    def _switch_to(self, site: Site) -> None:
        if site.uses_tls and not self._has_tls_options:
            self._set(tls_options(self._tls))
            if self._pin:
                self._set({pycurl.PINNEDPUBLICKEY: self._pin, pycurl.SSL_VERIFYHOST: 0})
            self._has_tls_options = True
        self._curl.unsetopt(pycurl.SHARE)
        self._set({pycurl.SHARE: site.cookies} | proxy_options(site.proxy))
        self._site = site

    def _cause(self, code: int, message: str) -> str:
        if code == pycurl.E_ABORTED_BY_CALLBACK:
            return f"it timed out, with no progress for {self._timeout}"
        return message or "the connection was closed"

    def _error(self, site: Site, code: int, message: str) -> TransportError:
        # With TLS 1.3, the alert that refuses a client's certificate comes after the request has begun.
        is_tls_alert = " alert " in message
        was_sending = self._watchdog.is_connected and code not in _CONNECT_ERRORS and not is_tls_alert
        cause = self._cause(code, message)
        if code == pycurl.E_COULDNT_CONNECT and (errno := self._curl.getinfo(pycurl.OS_ERRNO)):
            cause = os.strerror(errno)
        if code in _UNTRUSTED_ERRORS:
            cause = f"its certificate is not trusted ({cause}); check the URL, or set tls.ca_file"
        elif not was_sending:
            cause += "; check the URL, and that the server is up"
        return TransportError(
            f"through the proxy, {cause}" if site.proxy else cause, code, was_sending=was_sending
        )


def _final_headers(lines: list[bytes]) -> list[bytes] | None:
    """The last response's header lines, or None if they never ended. Interim responses come before it."""
    end = None
    for index in range(len(lines) - 1, -1, -1):
        if lines[index].isspace():
            end = index
        elif lines[index].startswith(b"HTTP/"):
            return None if end is None else lines[index + 1 : end]
    return None
