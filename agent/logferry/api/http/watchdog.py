"""Tells a request that is slow from one that is stuck."""

import fcntl
import math
import os
import sys
import termios
import time
from contextlib import suppress

# This many bytes must move within each timeout, so that a response that drips is no progress.
MIN_PROGRESS = 4096
CHECK_INTERVAL = 0.05


class Watchdog:
    """Aborts a request once `timeout` passes without progress. The `on_` methods are libcurl's callbacks.

    Progress is the part of the request's body that the peer has acknowledged, plus the response's body.
    Headers and interim responses are none. libcurl's own low-speed limit would not do: it takes bytes for
    sent once they are in the socket's buffer, which can hold megabytes.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._inode_by_socket: dict[int, int] = {}
        self.reset()

    def reset(self) -> None:
        self.is_connected = False
        self._next_check = self._deadline = math.inf
        self._moved = 0

    def on_socket(self, descriptor: int, purpose: int) -> int:
        self._inode_by_socket[descriptor] = os.fstat(descriptor).st_ino
        return 0

    def on_connected(self, *addresses: object) -> int:
        """Called after any TLS handshake and proxy tunnel, just before the request is sent."""
        now = time.monotonic()
        self.is_connected, self._moved = True, 0
        self._next_check, self._deadline = now + min(CHECK_INTERVAL, self._timeout), now + self._timeout
        return 0

    def on_progress(self, to_receive: int, received: int, to_send: int, sent: int) -> bool:
        """Return whether to abort. Called whenever bytes move, and otherwise once a second."""
        now = time.monotonic()
        if now < self._next_check:
            return False
        self._next_check = now + CHECK_INTERVAL
        moved = received + sent - self._unacknowledged()
        if moved >= self._moved + MIN_PROGRESS:
            self._moved, self._deadline = moved, now + self._timeout
        return now >= self._deadline

    def _unacknowledged(self) -> int:
        """The bytes in the send buffers of our sockets. Idle connections have none."""
        total = 0
        for descriptor, inode in list(self._inode_by_socket.items()):
            # libcurl may have closed it, and its number may now be another file's.
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    total += int.from_bytes(
                        fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)), sys.byteorder
                    )
                    continue
            del self._inode_by_socket[descriptor]
        return total
