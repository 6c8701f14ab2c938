"""An agent in this process with its control socket and metrics, and their clients."""

import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from logferry.engine import agent
from logferry.service.host import ServiceHost


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def figures(port):
    return {
        (
            sample.name.removeprefix("logferry_"),
            *filter(None, map(sample.labels.get, ["component", "port"])),
        ): (sample.value)
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for sample in family.samples
    }


@contextmanager
def served(rig):
    running = agent.Agent(rig.load())
    host, started = ServiceHost(running, rig.load), threading.Event()
    running.call_soon(started.set)
    thread = threading.Thread(target=running.run, args=[host.serving()])
    thread.start()
    try:
        assert started.wait(30)
        yield running
    finally:
        running.stop()
        thread.join()
