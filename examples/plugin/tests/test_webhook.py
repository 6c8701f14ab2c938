import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from logferry.testing import SinkConformance


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.options = {"type": "webhook", "server": f"127.0.0.1:{self.server_port}", "token": "s3cret"}
        self.messages, self.down = [], False

    def set_down(self, down):
        self.down = down


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        messages = [json.loads(line)["message"] for line in body.splitlines()]
        status = 503 if self.server.down else 400 if "bad" in messages else 200
        self.server.messages += messages * (status == 200)
        self.send_response(status)
        self.end_headers()


class TestWebhook(SinkConformance):
    refused_message = "bad"

    @pytest.fixture
    def far_end(self):
        with Server() as server:
            threading.Thread(target=server.serve_forever).start()
            yield server
            server.shutdown()
