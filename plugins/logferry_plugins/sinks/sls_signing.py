"""Simple Log Service's two ways to sign a request. Each returns the headers to add."""

import base64
import hashlib
import hmac
import time
from collections.abc import Mapping
from email.utils import formatdate
from typing import NamedTuple
from urllib.parse import quote


class UnsignedRequest(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes


def _canonical_headers(headers: Mapping[str, str], *extra_names: str) -> dict[str, str]:
    """Return a `name:value` line for each header that is signed, sorted by lower-case name."""
    lower = sorted((name.lower(), value) for name, value in headers.items())
    return {
        name: f"{name}:{value}\n"
        for name, value in lower
        if name.startswith(("x-log-", "x-acs-")) or name in extra_names
    }


def sign_v1(request: UnsignedRequest, key_id: str, secret: str) -> dict[str, str]:
    added = {"x-log-signaturemethod": "hmac-sha1", "Date": formatdate(usegmt=True)}
    if request.body:
        added["Content-MD5"] = hashlib.md5(request.body, usedforsecurity=False).hexdigest().upper()
    query = "&".join(f"{name}={value}" for name, value in sorted(request.query.items()))
    text = "\n".join(
        [
            request.method,
            added.get("Content-MD5", ""),
            request.headers.get("Content-Type", ""),
            added["Date"],
            "",
        ]
    )
    text += "".join(_canonical_headers({**request.headers, **added}).values()) + request.path
    if query:
        text += f"?{query}"
    signature = base64.b64encode(hmac.digest(secret.encode(), text.encode(), "sha1")).decode()
    return added | {"Authorization": f"LOG {key_id}:{signature}", "x-log-date": added["Date"]}


def sign_v4(request: UnsignedRequest, key_id: str, secret: str, region: str) -> dict[str, str]:
    now, body_hash = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(request.body).hexdigest()
    added = {"x-log-date": now, "x-log-content-sha256": body_hash}
    lines = _canonical_headers({**request.headers, **added}, "host", "content-type")
    pairs = sorted(request.query.items())
    query = "&".join(f"{name}={quote(value, '')}" if value else name for name, value in pairs)
    canonical = "\n".join(
        [request.method, request.path, query, "".join(lines.values()), ";".join(lines), body_hash]
    )
    scope = f"{now[:8]}/{region}/sls/aliyun_v4_request"
    text = "\n".join(["SLS4-HMAC-SHA256", now, scope, hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"aliyun_v4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return added | {"Authorization": f"SLS4-HMAC-SHA256 Credential={key_id}/{scope},Signature={key.hex()}"}
