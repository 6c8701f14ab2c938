"""The notifications of sd_notify(3)."""

import os
import socket
from contextlib import suppress


class Systemd:
    def __init__(self) -> None:
        # Remove the variable, or a child process such as journalctl could notify systemd as this service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        micros, pid = os.environ.get("WATCHDOG_USEC", ""), os.environ.get("WATCHDOG_PID", str(os.getpid()))
        is_watched = self._address and micros.isdecimal() and pid == str(os.getpid())
        self.ping_interval = int(micros) / 1e6 / 3 if is_watched else None

    def notify(self, *lines: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(1)
                sender.sendto("\n".join(lines).encode(errors="replace"), self._address)
