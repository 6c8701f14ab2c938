"""Accepts a certificate that names its host only in the common name (CN), as many private ones do.

OpenSSL and Python accept it, but libcurl reads only subject alternative names. So the name is checked here,
and libcurl is then told to require that certificate's key. It still verifies the chain.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import pycurl
from asn1crypto import pem, x509

from logferry.api.http.url import Url


def pin_by_common_name(url: Url, options: Mapping[int, Any]) -> str | None:
    """Shake hands with libcurl's `options`. Return the key's pin if the common name identifies the host."""
    if re.fullmatch(r"[\d.]+|\[.*", url.host):  # an IP address is never matched with a common name
        return None
    handshake = {
        pycurl.URL: f"https://{url.netloc}/",
        pycurl.CONNECT_ONLY: True,
        pycurl.OPT_CERTINFO: True,
        pycurl.SSL_VERIFYHOST: 0,
    }
    with closing(pycurl.Curl()) as curl, suppress(pycurl.error, ValueError, LookupError):
        for option, value in {**options, **handshake}.items():
            curl.setopt(option, value)
        curl.perform()
        leaf = dict(curl.getinfo_raw(pycurl.INFO_CERTINFO)[0])[b"Cert"]
        certificate = x509.Certificate.load(pem.unarmor(leaf)[2])
        if _names_host(certificate, url.host):
            return (
                "sha256//" + base64.b64encode(hashlib.sha256(certificate.public_key.dump()).digest()).decode()
            )
    return None


def _names_host(certificate: x509.Certificate, host: str) -> bool:
    # The common name counts only if there is no DNS name (RFC 6125, section 6.4.4).
    if any(name.name == "dns_name" for name in certificate.subject_alt_name_value or ()):
        return False
    parent = host.partition(".")[2]
    accepted = (host, f"*.{parent}") if "." in parent else (host,)
    names = certificate.subject.native.get("common_name", [])
    return any(
        name.isascii() and name.lower() in accepted for name in ([names] if isinstance(names, str) else names)
    )
