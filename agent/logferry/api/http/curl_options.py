"""libcurl's options, from a sink's settings and the environment."""

import os
from contextlib import suppress
from typing import Any

import pycurl

from logferry.api.errors import Fatal
from logferry.api.http.url import Url, parse_url
from logferry.api.tls import Tls

MAX_CONNECTIONS = 256
# libcurl copies a body through a buffer, and takes the GIL to report each fill. Each thread has its own.
SMALL_UPLOAD_BUFFER, LARGE_UPLOAD_BUFFER, LARGE_BODY = 64 << 10, 512 << 10, 1 << 20
_FIXED_OPTIONS: dict[int, Any] = {
    pycurl.NOSIGNAL: True,
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.SSLVERSION: pycurl.SSLVERSION_TLSv1_2,
    pycurl.PATH_AS_IS: True,
    pycurl.ACCEPT_ENCODING: "identity",
    pycurl.MAXCONNECTS: MAX_CONNECTIONS,
    pycurl.DNS_CACHE_TIMEOUT: 0,  # a new connection follows a failover at once
    pycurl.NOPROXY: "",  # `proxy_for` has applied NO_PROXY
    pycurl.COOKIEFILE: "",  # turns cookies on, in memory
}


def _as_bytes(text: str | os.PathLike[str] | None) -> bytes | None:
    """pycurl refuses a str that is not ASCII."""
    return None if text is None else os.fsencode(text)


def connection_options(timeout: float) -> dict[int, Any]:
    return _FIXED_OPTIONS | {pycurl.CONNECTTIMEOUT_MS: max(1, round(timeout * 1000))}


def upload_buffer_size(body: bytes) -> int:
    return LARGE_UPLOAD_BUFFER if len(body) >= LARGE_BODY else SMALL_UPLOAD_BUFFER


def _system_authorities() -> tuple[bytes | None, bytes | None]:
    """A file and a folder."""
    import ssl  # plain HTTP, and a client with its own `ca_file`, do without its megabytes

    # pycurl's wheel has its own OpenSSL. Python's knows the system's CAs, SSL_CERT_FILE and SSL_CERT_DIR.
    system = ssl.get_default_verify_paths()
    return _as_bytes(system.cafile), _as_bytes(system.capath)


def tls_options(tls: Tls) -> dict[int, Any]:
    file, folder = (_as_bytes(tls.ca_file), None) if tls.ca_file else _system_authorities()
    options: dict[int, Any] = {
        pycurl.CAINFO: file,
        pycurl.CAPATH: folder,
        pycurl.SSL_VERIFYPEER: tls.verify,
        pycurl.SSL_VERIFYHOST: 2 if tls.verify else 0,
        pycurl.PROXY_SSL_VERIFYPEER: tls.verify,
        pycurl.PROXY_SSL_VERIFYHOST: 2 if tls.verify else 0,
    }
    if tls.cert_file:
        options[pycurl.SSLCERT] = _as_bytes(tls.cert_file)
        options[pycurl.SSLKEY] = _as_bytes(tls.key_file or tls.cert_file)
        # Always give a password, even an empty one. Without it OpenSSL would prompt on the terminal.
        options[pycurl.KEYPASSWD] = _as_bytes(tls.key_password.reveal() if tls.key_password else "")
    return options


def proxy_options(proxy: Url | None) -> dict[int, Any]:
    username, password = proxy.credentials if proxy and proxy.userinfo else (None, None)
    file, folder = _system_authorities() if proxy and proxy.scheme == "https" else (None, None)
    return {
        pycurl.PROXY_CAINFO: file,
        pycurl.PROXY_CAPATH: folder,
        pycurl.PROXY: f"{proxy.scheme}://{proxy.address}" if proxy else "",
        pycurl.PROXYUSERNAME: _as_bytes(username),
        pycurl.PROXYPASSWORD: _as_bytes(password),
    }


def proxy_for(url: Url) -> Url | None:
    """The proxy that the environment names. libcurl itself would ignore an upper-case HTTP_PROXY."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import urllib.request  # slow to import

    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(url.netloc):
        return None
    with suppress(ValueError):
        return parse_url(address if "://" in address else f"http://{address}")
    raise Fatal(f"the proxy variable for {url.scheme} is not an HTTP URL")
