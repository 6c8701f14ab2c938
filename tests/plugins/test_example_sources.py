"""The guide's webhook source and poller, against real sockets."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

from support.paths import ROOT
from support.rig import free_port


def example(name):
    return runpy.run_path(ROOT / f"examples/plugin/logferry_example/{name.lower()}.py")[name]


def test_the_webhook_source(rig):
    rig.components.append(example("Alerts"))
    port = free_port()
    rig.configure({"type": "alerts", "listen": str(port)})
    rig.start()
    alert = {"status": "firing", "labels": {"job": "db"}, "annotations": {"summary": "disk full"}}
    with urlopen(f"http://127.0.0.1:{port}/alerts", json.dumps({"alerts": [alert]}).encode(), 20) as response:
        assert response.status == 200
    rig.wait_for(1)
    assert rig.messages() == ["disk full"]


def test_the_poller(rig):
    entries = [{"id": number, "message": f"entry {number}"} for number in range(1, 6)]

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            after = int(self.path.partition("after=")[2])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"entries": entries[after : after + 2]}).encode())

    rig.components.append(example("Audit"))
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        rig.configure({"type": "audit", "url": f"http://127.0.0.1:{server.server_port}/log"})
        assert rig.run_once().ok
        entries.append({"id": 6, "message": "entry 6"})
        assert rig.run_once().ok
        server.shutdown()
    assert rig.messages() == [entry["message"] for entry in entries]
