"""The state folder: its lock, and a reserve file whose space is released when the disk is full."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from logferry.api.errors import Fatal

RESERVE_SIZE = 1 << 20
# The spool leaves this much free, so that positions can still be saved and the spool drained.
HEADROOM = 4 << 20


class StateLocked(Fatal):
    pass


def open_private(path: Path) -> int:
    flags = os.O_RDWR | os.O_CREAT | os.O_CLOEXEC
    try:
        descriptor = os.open(path, flags | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, flags, 0o600)
    _inherit_owner(descriptor, path.parent)
    return descriptor


def make_private_folder(path: Path) -> None:
    with suppress(FileExistsError):
        path.mkdir(0o700)
        descriptor = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC)
        _inherit_owner(descriptor, path.parent)
        os.close(descriptor)


def _inherit_owner(descriptor: int, folder: Path) -> None:
    if os.geteuid() == 0:  # a run under sudo must not leave files that the service's user cannot open
        with suppress(OSError):
            status = folder.stat()
            os.fchown(descriptor, status.st_uid, status.st_gid)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reserve = path / "reserve"
        self._reserved = False
        path.mkdir(0o700, parents=True, exist_ok=True)
        lock = path / "lock"
        # The lock file is never written, so its mtime is that of the first run.
        self.first_used = lock.stat().st_mtime_ns if lock.exists() else None
        self._lock = open_private(lock)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise StateLocked(
                f"another logferry is using {path}; stop it, or set another state_dir"
            ) from None

    def has_space(self, size: int) -> bool:
        # Written data takes twice its size for a while: once in the journal and once in the database.
        try:
            return shutil.disk_usage(self.path).free > 2 * size + HEADROOM
        except OSError as error:
            raise Fatal(f"cannot use {self.path} for state any more: {error.strerror}") from None

    def spare_space(self, spool_room: int) -> int:
        """The free bytes that the spools do not need. They get at most half, as their limits may be huge."""
        try:
            free = shutil.disk_usage(self.path).free
        except OSError:
            return 0
        return max(0, free - HEADROOM - min(spool_room, free // 2))

    def keep_reserve(self) -> None:
        if self._reserved or not self.has_space(RESERVE_SIZE):
            return
        with suppress(OSError), open(open_private(self._reserve), "wb") as file:
            os.posix_fallocate(file.fileno(), 0, RESERVE_SIZE)
            self._reserved = True

    def release_reserve(self) -> None:
        """Free the reserve file's space, since on a full disk even a DELETE needs some."""
        self._reserved = False
        with suppress(OSError):
            os.truncate(self._reserve, 0)

    def close(self) -> None:
        os.close(self._lock)
