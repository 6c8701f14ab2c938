"""The loopback endpoint that the shippers post to."""

import gzip
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import trustme


def _count_lines(body: bytes) -> int:
    return body.count(b"\n") + (0 if body.endswith(b"\n") else 1)


class Endpoint(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.lines, self.delay, self.keeps_bodies = 200, 0, 0.0, True
        self.bodies: list[tuple[float, bytes | memoryview]] = []
        self.arena = memoryview(b"")
        """Memory to keep bodies in. A growing heap would take the machine's warm pages, and on a virtual
        machine the shipper would then be charged for the first touch of cold ones."""
        self.inflates = True
        """False spares the CPU, and leaves `lines` without meaning for gzip."""
        self.count_events: Callable[[bytes], int] = _count_lines
        self.respond: Callable[[str, int], bytes] = lambda path, count: b""
        """The body of the response to a request of so many events."""
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def use_tls(self) -> bytes:
        """Switch to HTTPS, and return the CA certificate that clients must trust, as PEM."""
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        return authority.cert_pem.bytes()

    def keep(self, body: bytes) -> None:
        if len(body) > len(self.arena):
            self.bodies.append((time.time(), body))
            return
        kept, self.arena = self.arena[: len(body)], self.arena[len(body) :]
        kept[:] = body
        self.bodies.append((time.time(), kept))

    def handle_error(self, *args: object) -> None:
        """Print no traceback: shippers are routinely killed in the middle of a request."""

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def events(self) -> Iterator[tuple[float, dict[str, Any]]]:
        """Yield the arrival time and the content of each event received."""
        for arrived, body in list(self.bodies):
            yield from ((arrived, json.loads(line)) for line in bytes(body).split(b"\n") if line.strip())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Endpoint

    def do_POST(self) -> None:
        size = int(self.headers["Content-Length"])
        body, status = self.rfile.read(size), self.server.status
        if len(body) < size:
            return
        time.sleep(self.server.delay)
        response = b""
        if status == 200:
            if self.headers["Content-Encoding"] == "gzip" and self.server.inflates:
                body = gzip.decompress(body)
            with self.server.lock:
                if self.server.keeps_bodies:
                    self.server.keep(body)
                count = self.server.count_events(body)
                self.server.lines += count
            response = self.server.respond(self.path, count)
        self.send_response(status)
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, format: str, *args: object) -> None:
        pass
