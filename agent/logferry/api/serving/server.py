"""Accepts connections, and gives each a thread."""

from __future__ import annotations

import logging
import selectors
import socket
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from logferry.api.errors import explain
from logferry.api.serving.clients import Client, Clients
from logferry.api.serving.connection import Connection, Handler, Limits, Refuser
from logferry.api.serving.messages import plain_refusal

if TYPE_CHECKING:
    import ssl

MAX_BODIES_IN_MEMORY = 8
# In seconds: how long `close` waits for the last responses, and the pause after a failure to accept.
DRAIN_TIMEOUT, ACCEPT_PAUSE = 3.0, 0.2


class HttpServer:
    """Serves from its creation until `close`. It never closes the listening socket."""

    def __init__(
        self,
        listener: socket.socket,
        limits: Limits,
        log: logging.Logger,
        handle: Handler,
        refuse: Refuser = plain_refusal,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._listener, self._limits, self._log, self._tls = listener, limits, log, tls
        self._handle, self._refuse = handle, refuse
        self._clients = Clients(limits.max_connections, MAX_BODIES_IN_MEMORY * limits.max_body_size)
        self._closing = threading.Event()
        self._wake_reader, self._wake_writer = socket.socketpair()
        listener.setblocking(False)
        self._thread = threading.Thread(target=self._accept_all, name="http listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake_writer.close()
        self._thread.join()
        self._clients.close(DRAIN_TIMEOUT)

    def _accept_all(self) -> None:
        with self._wake_reader, selectors.PollSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._wake_reader, selectors.EVENT_READ)
            while selector.select() and not self._closing.is_set():
                try:
                    if self._clients.make_room():
                        self._accept()
                except (BlockingIOError, ConnectionError):
                    pass  # the client has left already
                except (OSError, RuntimeError) as error:
                    self._log.warning("cannot accept a connection: %s", explain(error))
                    self._closing.wait(ACCEPT_PAUSE)

    def _accept(self) -> None:
        connection, peer = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self._tls:  # the handshake happens at the first read, on the connection's own thread
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        client = Client(connection, peer[0])
        self._clients.add(client)
        try:
            threading.Thread(target=self._serve, args=[client], name="http client", daemon=True).start()
        except RuntimeError:
            self._clients.remove(client)
            raise

    def _serve(self, client: Client) -> None:
        try:
            with suppress(OSError):  # clients routinely disconnect, time out or fail the handshake
                Connection(client, self._clients, self._limits).serve(self._handle, self._refuse)
        except Exception as error:
            self._log.warning("cannot respond to a request: %s", explain(error))
        finally:
            self._clients.remove(client)
