"""What the sources that listen share."""

import ipaddress
import socket
from contextlib import suppress

import logferry


def listens_at(own: logferry.Address, place: str) -> bool:
    """Whether a sink that writes to `place`, a host:port, would reach this listener."""
    host, _, port = place.rpartition(":")
    host = host.strip("[]")
    is_here = _is_local(host) or host == socket.gethostname().lower()
    return port == str(own.port) and (host == own.host or (_is_local(own.host) and is_here))


def cannot_listen(where: str, error: OSError) -> logferry.Fatal:
    advice = "give another address"
    if isinstance(error, PermissionError):
        advice = (
            "check its folder's rights" if "/" in where else "a port below 1024 needs CAP_NET_BIND_SERVICE"
        )
    return logferry.Fatal(f"cannot listen on {where}: {error.strerror or error}; {advice}")


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
