import functools
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import logferry
from logferry import Address, Duration, Option, Problem, Secret, Size
from logferry_plugins.sources.hec.events import FIELDS
from logferry_plugins.sources.hec.server import Limits, Server
from logferry_plugins.sources.listening import Endpoint, Listeners, listens_at


class ServerTls(logferry.Options):
    cert_file: Annotated[Path, Option("The server certificate (PEM).")]
    key_file: Annotated[Path | None, Option("The server's private key, unless `cert_file` includes it.")] = (
        None
    )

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
    """Act as a Splunk HTTP Event Collector (HEC). It responds 200 once events are delivered or spooled."""

    token: Annotated[Secret, Option("The HEC token that clients must send in the `Authorization` header.")]
    listen: Annotated[Address, Option("The address and port to listen on.")] = Address("127.0.0.1:8088")
    tls: Annotated[ServerTls | None, Option("TLS settings. If set, the source serves HTTPS.")] = None
    max_body_size: Annotated[
        Size, Option("The maximum size of a request body, before decompression.", min=1, max=Size("256MiB"))
    ] = Size("4MiB")
    max_inflated_size: Annotated[
        Size,
        Option("The maximum size of a gzip request body, after decompression.", min=1, max=Size("256MiB")),
    ] = Size("8MiB")
    timeout: Annotated[
        Duration, Option("The timeout for a client to send a whole request.", min=0.01, max=3600)
    ] = Duration("30s")

    def check(self) -> Iterator[Problem]:
        if not self.token.reveal().strip():
            yield Problem("token", "it is empty; check the variable that fills it")

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs[logferry.MAIN] = logferry.Schema.of(FIELDS)
        plan.claim(f"the address {self.listen.host_port}")
        plan.reads("address", functools.partial(listens_at, self.listen))

    def open(self, context: logferry.Context) -> None:
        self._listeners = Listeners([Endpoint("tcp", self.listen.host_port)], context)

    def close(self) -> None:
        self._listeners.hand_over()

    def run(self, feed: logferry.Feed) -> None:
        if not self._listeners:
            return
        listener = self._listeners[0].socket
        limits = Limits(self.max_body_size, self.max_inflated_size, self.timeout)
        with Server(
            listener.dup(), self.token, self.tls.context() if self.tls else None, limits, feed
        ) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                server.process_requests()
            finally:
                server.shutdown()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Hec]
