"""A real HTTP server on loopback that keeps what it accepts."""

import gzip
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECOMPRESSORS = {"gzip": gzip.decompress, "zstd": zstd.decompress}


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes
    status: int
    client_port: int


class Receiver:
    """`answer(body)` gives a status, or (status, headers, body). Status 0 drops the connection."""

    def __init__(self, tls=None, port=0):
        self.answer = lambda body: 200
        self.requests = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                size = int(self.headers["Content-Length"] or 0)
                body = self.rfile.read(size)
                self.close_connection = True
                if len(body) < size:
                    return
                if encoding := self.headers["Content-Encoding"]:
                    body = DECOMPRESSORS[encoding](body)
                receiver.current = self
                answer = receiver.answer(body)
                status, headers, text = answer if isinstance(answer, tuple) else (answer, {}, b"")
                receiver.requests.append(
                    Seen(self.command, self.path, self.headers, body, status, self.client_address[1])
                )
                if status:
                    self.close_connection = False
                    self.send_response(status)
                    for name, value in {"Content-Length": len(text), **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else text)

            do_PUT = do_GET = do_DELETE = do_HEAD = do_POST

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self._server.handle_error = lambda *args: None  # senders get killed mid-request
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    @property
    def count(self):
        return sum(seen.body.count(b"\n") for seen in list(self.requests) if seen.status == 200)

    @property
    def events(self):
        bodies = [seen.body for seen in list(self.requests) if seen.status == 200]
        return [json.loads(line) for body in bodies for line in body.decode().split("\n")[:-1]]

    @property
    def messages(self):
        return [event["message"] for event in self.events]
