from types import SimpleNamespace

import pytest


@pytest.fixture
def sink(rig):
    """Makes an open `http` sink."""
    opened = []

    def make(url, **options):
        rig.configure(sink={"type": "http", "url": url, **options})
        opened.append(rig.load().graph.nodes["out"].component)
        opened[-1].open(None)
        component = opened[-1]
        return SimpleNamespace(send=lambda events: component.send_to(url, events))

    yield make
    for component in opened:
        component.close()
