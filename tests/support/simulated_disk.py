"""A file system and a clock in memory, which stand in for `os` and `time` in the file source's modules."""

import errno
import os
import stat
import time
from contextlib import nullcontext
from types import SimpleNamespace

SECOND = 10**9


class Inode:
    def __init__(self, number, now, *, is_folder=False):
        self.number, self.data, self.links = number, b"", 1
        self.created = self.modified = self.changed = now
        self.names = {} if is_folder else None

    def status(self):
        return SimpleNamespace(
            st_dev=1,
            st_ino=self.number,
            st_size=len(self.data),
            st_mtime_ns=self.modified,
            st_ctime_ns=self.changed,
            st_nlink=self.links,
            st_mode=stat.S_IFREG if self.names is None else stat.S_IFDIR,
        )


class Entry:
    def __init__(self, disk, path, inode):
        self.path, self.name, self._disk, self._inode = path, os.path.basename(path), disk, inode

    def inode(self):
        return self._inode.number

    def is_symlink(self):
        return False

    def is_dir(self, follow_symlinks=True):
        return self._inode.names is not None

    def is_file(self, follow_symlinks=True):
        return self._inode.names is None

    def stat(self):
        return self._disk.stat(self.path)


class Overlay:
    """A module with some of its names replaced."""

    def __init__(self, module, **names):
        vars(self).update(vars(module), **names)


class Disk:
    """It reuses inodes at once, as ext4 does. `meanwhile` runs before each of the agent's system calls."""

    def __init__(self, *, tick, has_birth_times):
        self.now, self._tick, self._has_birth_times = 1_800_000_000 * SECOND + 1, tick, has_birth_times
        self.meanwhile = lambda: None
        self._inodes, self._open = {}, {}
        self._root = self._new_inode(is_folder=True)
        path = Overlay(
            os.path,
            isdir=lambda path: self.exists(path) and self.find(path).names is not None,
            exists=self.exists,
            islink=lambda path: False,
            realpath=lambda path: path,
        )
        calls = {name: getattr(self, name) for name in ("stat", "scandir", "open", "close", "fstat", "pread")}
        self.os = Overlay(os, path=path, **calls)
        seconds = lambda: self.now / SECOND  # noqa: E731
        self.time = Overlay(
            time, time=seconds, monotonic=seconds, time_ns=lambda: self.now, thread_time=float
        )

    # For the programs that write and rotate

    @property
    def stamp(self):
        return self.now - self.now % self._tick + 1

    def find(self, path):
        inode = self._root
        for name in filter(None, path.split("/")):
            if name not in (inode.names or ()):
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
            inode = inode.names[name]
        return inode

    def exists(self, path):
        try:
            return bool(self.find(path))
        except FileNotFoundError:
            return False

    def create(self, path, *, is_folder=False):
        if not self.exists(path):
            self._link(path, self._new_inode(is_folder=is_folder))
        return self.find(path)

    def set_data(self, inode, data):
        inode.data, inode.modified, inode.changed = data, self.stamp, self.stamp

    def rename(self, old, new):
        assert not self.exists(new)
        self._link(new, self._unlink(old))

    def remove(self, path):
        self._unlink(path).links = 0

    def _new_inode(self, *, is_folder):
        in_use = {number for number, inode in self._inodes.items() if inode.links}
        in_use |= {inode.number for inode in self._open.values()}
        number = next(number for number in range(1, len(in_use) + 2) if number not in in_use)
        self._inodes[number] = Inode(number, self.stamp, is_folder=is_folder)
        return self._inodes[number]

    def _link(self, path, inode):
        folder = self.create(os.path.dirname(path), is_folder=True)
        folder.names[os.path.basename(path)] = inode
        inode.changed = folder.changed = folder.modified = self.stamp

    def _unlink(self, path):
        folder = self.find(os.path.dirname(path))
        inode = folder.names.pop(os.path.basename(path))
        inode.changed = folder.changed = folder.modified = self.stamp
        return inode

    # For the agent

    def _call(self):
        self.now += 10_000
        self.meanwhile()

    def stat(self, path):
        self._call()
        return self.find(path).status()

    def scandir(self, path):
        self._call()
        names = self.find(path).names
        return nullcontext([Entry(self, os.path.join(path, name), inode) for name, inode in names.items()])

    def open(self, path, flags):
        self._call()
        descriptor = max(self._open, default=0) + 1
        self._open[descriptor] = self.find(path)
        return descriptor

    def close(self, descriptor):
        del self._open[descriptor]

    def fstat(self, descriptor):
        self._call()
        return self._open[descriptor].status()

    def pread(self, descriptor, size, offset):
        self._call()
        return self._open[descriptor].data[offset : offset + size]

    def created_ns(self, descriptor):
        return self._open[descriptor].created if self._has_birth_times else 0

    def sweep(self, entries):
        seen = [tuple(look) for _, *look in entries]

        def changed():
            indexes = []
            for index, (path, *_) in enumerate(entries):
                self._call()
                inode = self.find(path) if self.exists(path) else None
                look = (inode.number, len(inode.data), inode.changed) if inode else (0, 0, 0)
                if look != seen[index]:
                    seen[index] = look
                    indexes.append(index)
            return indexes

        return SimpleNamespace(changed=changed)
