"""Real programs that tests run. A test is skipped, and says so, where its program is missing."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from support.rig import wait_until


def program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/lib/systemd")
    if not path:
        (pytest.fail if os.environ.get("LOGFERRY_NEED_PROGRAMS") else pytest.skip)(f"{name} is not installed")
    return path


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(port, name, *arguments):
    server = subprocess.Popen([program(name), *arguments], stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: accepts(port))
        yield server
    finally:
        server.terminate()
        server.wait()


def logrotate(rig, *directives):
    conf = rig.folder / "logrotate.conf"
    conf.write_text(f"{rig.log} {{\n" + "\n".join(["rotate 50", *directives]) + "\n}\n")
    conf.chmod(0o644)
    rig.logs.chmod(0o755)
    subprocess.run([program("logrotate"), "-f", "-s", rig.folder / "logrotate.state", conf], check=True)
