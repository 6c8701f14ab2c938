"""What a run imports decides how soon it starts, and how much memory it rests in."""

import os
import re
import signal

import pytest

from support.rig import wait_until

HEAVY = {
    *("argparse", "asyncio", "click", "httptools", "prometheus_client", "rich"),
    *("_hashlib", "_ssl"),  # a second OpenSSL, beside libcurl's
    "logferry_native.parse.grok.screen",
}


@pytest.mark.parametrize(
    ("transforms", "unused"),
    [
        ([], {"logferry.spl", "logferry_native.parse.kv"}),
        ([{"type": "spl", "program": "* | parse-regexp message, '(.)' as a | where a = 'x'"}], set()),
    ],
    ids=["plain", "spl"],
)
def test_a_run_imports_no_heavy_module_that_it_does_not_use(rig, receiver, transforms, unused):
    rig.configure({}, *transforms, sink={"type": "http", "url": receiver.url, "compression": "gzip"})
    rig.write(["x"])
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    rig.spawn(env=environment | {"PYTHONVERBOSE": "1"})
    wait_until(lambda: receiver.count == 1)
    assert rig.signal(signal.SIGTERM) == 0
    imported = set(re.findall(r"import '([\w.]+)' #", rig.said()))
    assert "pycurl" in imported
    assert imported & (HEAVY | unused) == set()
