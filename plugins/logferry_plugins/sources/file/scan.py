"""One look at the disk: the files that the globs match, and their rotated siblings."""

import logging
import os
import stat
from dataclasses import dataclass

from logferry_plugins.sources.file.globs import Glob, Globs
from logferry_plugins.sources.file.names import UNSUPPORTED_ARCHIVES, rotated_before_extension, rotated_from

Inode = tuple[int, int]
Watched = tuple[str, int, int, int]
"""An entry for kernels.Sweep."""


@dataclass(slots=True)
class Found:
    path: str
    """Where it can be opened."""
    name: str
    """What its events give as `file`."""
    log: str
    """The watched path that it is a generation of."""
    glob: str
    matched: bool
    """False for a sibling that no glob matches."""
    live: bool
    """It is where a writer would open it."""
    inode: Inode = (0, 0)
    size: int = 0
    modified: int = 0
    changed: int = 0

    @property
    def compressed(self) -> bool:
        return self.path.endswith(".gz")

    @property
    def watched(self) -> Watched:
        return self.path, self.inode[1], self.size, self.changed

    def note(self, status: os.stat_result) -> None:
        self.inode, self.size = (status.st_dev, status.st_ino), status.st_size
        self.modified, self.changed = status.st_mtime_ns, status.st_ctime_ns


class Scan:
    def __init__(self, globs: Globs, log: logging.Logger) -> None:
        self._globs, self._log = globs, log
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._rotations: dict[str, dict[str, list[str]]] = {}
        self.files: dict[Inode, Found] = {}
        self.folders: dict[str, Watched] = {}
        self.others: list[Watched] = []
        """Paths that give no file now, or one that another path gives."""
        self.troubled = False
        for wanted in globs.wanted:
            for folder in wanted.folders(self._list, globs.excludes_itself):
                self._search(wanted, folder)
        self._names = {folder: _inodes_of(entries) for folder, entries in self._listings.items()}
        self._link_folders = set(self._rotations)
        del self._listings, self._rotations

    def raced(self) -> bool:
        """A folder changed meanwhile, so a file that was being renamed may have been missed."""
        return any(watch(path) != seen for path, seen in self.folders.items())

    def changed(self, folder: str) -> bool:
        return folder in self.folders and watch(folder) != self.folders[folder]

    def still_holds(self, folder: str) -> bool:
        """Whether only names of no interest have come or gone. That is far quicker than a scan."""
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            return False
        if self.troubled or folder in self._link_folders or watch(folder)[1] != self.folders[folder][1]:
            return False
        different = {name for name, _ in _inodes_of(entries).items() ^ self._names[folder].items()}
        return not any(
            os.path.isdir(path := os.path.join(folder, name))
            or path in self.folders
            or self._globs.may_read(path)
            for name in different
        )

    def _list(self, folder: str) -> dict[str, os.DirEntry[str]]:
        if folder not in self._listings:
            self.folders[folder], self._listings[folder] = watch(folder), {}
            try:
                with os.scandir(folder) as entries:
                    self._listings[folder] = {entry.name: entry for entry in entries}
            except OSError as error:
                self._complain(folder, error)
        return self._listings[folder]

    def _search(self, wanted: Glob, folder: str) -> None:
        entries = self._list(folder)
        names = {*entries, wanted.name.text} if wanted.name.is_literal else entries
        for name in sorted(names):
            matched = bool(wanted.name.matches(name))
            base = next(filter(wanted.name.matches, rotated_from(name)), None)
            if not matched and base is None:
                continue
            path = os.path.join(folder, name)
            log = path if base is None else os.path.join(folder, base)
            if self._globs.excludes_itself(path) or self._globs.is_own_state(folder, name):
                continue
            if not matched and self._globs.excludes_itself(log):
                continue
            live = matched and base not in entries and not name.endswith(".gz")
            if (
                name.endswith(".gz")
                and (owner := rotated_before_extension(name)) in entries
                and wanted.name.matches(owner)
            ):
                log = os.path.join(folder, owner)
            found = Found(path, path if matched else log, log, wanted.text, matched, live)
            if name in entries and entries[name].is_symlink():
                self._follow(found, with_siblings=matched)
            else:
                self._add(found)

    def _follow(self, link: Found, with_siblings: bool) -> None:
        target = os.path.realpath(link.path)
        if self._globs.excludes(target):
            return
        self.others.append(watch(link.path))  # a link further along may be repointed
        link.path = target
        self._add(link)
        folder, name = os.path.split(target)
        for sibling in self._rotations_in(folder).get(name, ()) if with_siblings else ():
            if not self._globs.excludes_itself(path := os.path.join(folder, sibling)):
                self._add(Found(path, link.name, link.log, link.glob, matched=False, live=False))

    def _rotations_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._rotations:
            rotations = self._rotations[folder] = {}
            for name, entry in self._list(folder).items():
                for base in () if entry.is_symlink() else rotated_from(name):
                    rotations.setdefault(base, []).append(name)
        return self._rotations[folder]

    def _add(self, found: Found) -> None:
        try:
            status = os.stat(found.path)
        except OSError as error:
            self._complain(found.path, error)
            self.others.append((found.path, 0, 0, 0))
            return
        found.note(status)
        if stat.S_ISDIR(status.st_mode) and found.name == found.glob:
            self._log.warning('%s is a folder; to read its files, write "%s/*"', found.name, found.name)
        elif found.path.endswith(UNSUPPORTED_ARCHIVES):
            self._log.warning("%s is skipped: of archives, only gzip is read; exclude it", found.path)
        elif stat.S_ISFIFO(status.st_mode) and found.name == found.glob:
            self._log.warning("%s is a pipe, which is not read; give it to a stdin source", found.name)
        elif stat.S_ISREG(status.st_mode):
            known = self.files.get(found.inode)
            if known is None or (found.matched and not known.matched):
                self.files[found.inode] = found

    def _complain(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._log.warning(
                "cannot look at %s: %s; it is tried again when that changes", path, error.strerror
            )
            self.troubled = True


def _inodes_of(entries: dict[str, os.DirEntry[str]]) -> dict[str, int]:
    return {name: entry.inode() for name, entry in entries.items()}


def watch(path: str) -> Watched:
    try:
        status = os.stat(path)
    except OSError:
        return path, 0, 0, 0
    return path, status.st_ino, status.st_size, status.st_ctime_ns
