import ipaddress
import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import logferry
from logferry import Duration, Option, Problem, Secret, Size
from logferry_plugins.sources.hec.events import FIELDS
from logferry_plugins.sources.hec.server import Limits, Server

_LISTEN = re.compile(r"(?:\[?(.*?)\]?:)?(\d{1,5})")


class ServerTls(logferry.Options):
    cert_file: Annotated[Path, Option("The server's certificate (PEM).")]
    key_file: Annotated[Path | None, Option("Its key, unless `cert_file` holds that too.")] = None

    def check(self) -> Iterator[Problem]:
        try:
            self.context()
        except OSError as error:
            yield Problem(
                "", f"{error}; the files must be readable PEM, and the key must fit the certificate"
            )

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.cert_file, self.key_file, lambda: "")
        return context


class Hec(logferry.Source, name="hec"):
    """Accept events as Splunk's HTTP Event Collector does, answering 200 once they are safe."""

    token: Annotated[Secret, Option("The token that clients must send.")]
    listen: Annotated[str, Option("The address and port.")] = "127.0.0.1:8088"
    tls: Annotated[ServerTls | None, Option("Serve HTTPS.")] = None
    max_body_size: Annotated[Size, Option("Of a request as it is sent.", min=1, max=Size("256MiB"))] = Size(
        "4MiB"
    )
    max_inflated_size: Annotated[
        Size, Option("Of a gzipped request, once inflated.", min=1, max=Size("256MiB"))
    ] = Size("8MiB")
    timeout: Annotated[Duration, Option("For a client to send a whole request.", min=0.01, max=3600)] = (
        Duration("30s")
    )

    @property
    def _address(self) -> tuple[str, int]:
        found = _LISTEN.fullmatch(self.listen)
        return (found[1] or "127.0.0.1", int(found[2])) if found else ("", 0)

    def check(self) -> Iterator[Problem]:
        if not 0 < self._address[1] < 65536:
            yield Problem("listen", 'write it like "127.0.0.1:8088", or "0.0.0.0:8088" for every interface')
        if not self.token.reveal().strip():
            yield Problem("token", "it is empty; check the variable that fills it")

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs[logferry.MAIN] = logferry.Schema.of(FIELDS)
        plan.claim(f"the address {self.listen}")
        plan.reads("address", self._listens_at)

    def _listens_at(self, place: str) -> bool:
        host, _, port = place.rpartition(":")
        own, host = self._address[0], host.strip("[]")
        is_here = _is_local(host) or host == socket.gethostname().lower()
        return port == str(self._address[1]) and (host == own or (_is_local(own) and is_here))

    def open(self, context: logferry.Context) -> None:
        self._log = context.log

    def run(self, feed: logferry.Feed) -> None:
        if feed.once:  # nothing is there now
            return
        limits = Limits(self.max_body_size, self.max_inflated_size, self.timeout)
        try:
            server = Server(self._address, self.token, self.tls.context() if self.tls else None, limits, feed)
        except OSError as error:
            raise logferry.Fatal(f"cannot listen on {self.listen}: {error.strerror}") from None
        with server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                server.pass_on_requests()
            finally:
                server.shutdown()


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Hec]
