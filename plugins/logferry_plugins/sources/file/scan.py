"""One look at the disk: the files that the globs match, and their rotations."""

import glob
import logging
import os
import re
import stat
from collections.abc import Mapping

from msgspec.structs import replace

from logferry_plugins.sources.file.actions import Learn
from logferry_plugins.sources.file.globs import Glob, Globs
from logferry_plugins.sources.file.history import History
from logferry_plugins.sources.file.names import (
    ARCHIVE_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    PatternIndex,
    fill_pattern,
    sibling_of,
    without_stamp,
)
from logferry_plugins.sources.file.snapshot import File, Inode, Place

MAX_SUBFOLDERS = 64
Watched = tuple[str, int, int, int]
"""An entry for kernels.Sweep."""


class Scan:
    def __init__(
        self, globs: Globs, patterns: Mapping[str, Learn], history: History, log: logging.Logger
    ) -> None:
        self._globs, self._history, self._log = globs, history, log
        self._patterns = PatternIndex(patterns)
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._siblings: dict[str, dict[str, list[str]]] = {}
        self._matched: set[Inode] = set()
        self.files: dict[Inode, File] = {}
        self.folders: dict[str, Watched] = {}
        self.other_paths: list[Watched] = []
        """Symlinks, and paths that could not be looked at."""
        self.has_failed = False
        self.globs_with_files: set[str] = set()
        for wanted in globs.wanted:
            for folder in wanted.folders(self._list, globs.excludes_itself):
                self._find_watched(wanted, folder)
        for rotated in globs.rotated:
            self._find_listed(rotated)
        self._find_by_patterns(patterns)
        self._names = {folder: _inodes_of(entries) for folder, entries in self._listings.items()}
        self._link_folders = set(self._siblings)
        self._subfolders = {folder: _subfolders_of(entries) for folder, entries in self._listings.items()}
        del self._listings, self._siblings, self._matched

    def has_changed(self, folder: str) -> bool:
        return folder in self.folders and watch(folder) != self.folders[folder]

    def latest_change(self, folder: str) -> int:
        """When a name last came or went in the folder, or in one of its subfolders."""
        return max(watch(each)[3] for each in [folder, *self._subfolders.get(folder, ())])

    def is_current(self) -> bool:
        return all(self.still_holds(folder) for folder in self.folders if self.has_changed(folder))

    def still_holds(self, folder: str) -> bool:
        """Whether only names of no interest have come or gone. That is far quicker than a scan."""
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            return False
        if self.has_failed or folder in self._link_folders or watch(folder)[1] != self.folders[folder][1]:
            return False
        different = {name for name, _ in _inodes_of(entries).items() ^ self._names[folder].items()}
        return not any(
            os.path.isdir(path := os.path.join(folder, name))
            or path in self.folders
            or self._globs.may_read(path)
            or self._patterns.find(path)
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

    def _find_watched(self, wanted: Glob, folder: str) -> None:
        entries = self._list(folder)
        names = {*entries, wanted.name.text} if wanted.name.is_literal else entries
        for name in sorted(names):
            is_matched = bool(wanted.name.matches(name))
            base = next(filter(wanted.name.matches, sibling_of(name)), None)
            if not is_matched and base is None:
                continue
            path, is_archive = os.path.join(folder, name), name.endswith(ARCHIVE_SUFFIXES)
            log = path if base is None else os.path.join(folder, base)
            if self._is_left_out(path) or (not is_matched and self._globs.excludes_itself(log)):
                continue
            if is_archive and base not in entries:  # app-20260301.log.gz, beside app.log
                owners = (other for other in sorted(without_stamp(name)) if other in entries)
                if owner := next(filter(wanted.name.matches, owners), None):
                    log = os.path.join(folder, owner)
            place = Place.LIVE if is_matched and base not in entries and not is_archive else Place.ROTATED
            file = File(path, path if is_matched else log, log, place)
            if name in entries and entries[name].is_symlink():
                self._follow(file, wanted, is_matched)
            else:
                self._add(file, wanted, is_matched)

    def _follow(self, link: File, wanted: Glob, is_matched: bool) -> None:
        target = os.path.realpath(link.path)
        if self._globs.excludes(target):
            return
        self.other_paths.append(watch(link.path))  # a link further along may be repointed
        folder, name = os.path.split(target)
        siblings = self._siblings_in(folder).get(name, ()) if is_matched else ()
        self._add(replace(link, path=target), wanted, is_matched)
        for sibling in siblings:
            if not self._globs.excludes_itself(path := os.path.join(folder, sibling)):
                self._add(File(path, link.name, link.log, Place.ROTATED), wanted, is_matched=False)

    def _siblings_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._siblings:
            siblings = self._siblings[folder] = {}
            for name, entry in self._list(folder).items():
                for base in () if entry.is_symlink() else sibling_of(name):
                    siblings.setdefault(base, []).append(name)
        return self._siblings[folder]

    def _find_listed(self, rotated: Glob) -> None:
        """Each file belongs to the log that it is named after, or to the only log, or else is its own."""
        logs = {file.log for file in self.files.values() if file.place is not Place.LISTED}
        logs |= {wanted.text for wanted in self._globs.wanted if not glob.has_magic(wanted.text)}
        by_name: dict[str, set[str]] = {}
        for log in logs:
            by_name.setdefault(os.path.basename(log), set()).add(log)
        for folder in rotated.folders(self._list, self._globs.excludes_itself):
            for name in sorted(filter(rotated.name.matches, self._plain_files_in(folder))):
                path, bases = os.path.join(folder, name), without_stamp(name)
                if not any(self._globs.excludes_itself(os.path.join(folder, base)) for base in bases):
                    owners = {log for base in bases for log in by_name.get(base, ())} or logs
                    log = next(iter(owners)) if len(owners) == 1 else path
                    self._add(File(path, log, log, Place.LISTED), rotated, is_matched=False)

    def _find_by_patterns(self, patterns: Mapping[str, Learn]) -> None:
        in_use = {pattern: each for pattern, each in patterns.items() if self._globs.covers(each.log)}
        logs = {learned.log for learned in in_use.values()}
        for text in sorted({os.path.dirname(pattern) for pattern in in_use}):
            anywhere = Glob(os.path.join(re.sub(r"\*+", "*", fill_pattern(glob.escape(text), "*", "*")), "*"))
            for folder in anywhere.folders(self._list, self._globs.excludes_itself):
                for name in sorted(self._plain_files_in(folder)):
                    path = os.path.join(folder, name)
                    if (learned := in_use.get(self._patterns.find(path) or "")) and path not in logs:
                        self._add_by_pattern(path, learned)

    def _add_by_pattern(self, path: str, learned: Learn) -> None:
        file = self._look_at(File(path, learned.log, learned.log, Place.ROTATED))
        if file is None or (learned.unused_since and file.inode in self.files):  # it may be a log of its own
            return
        is_newer = file.written_since(learned.since)
        if file.inode in self._matched:
            file = replace(file, name=self.files[file.inode].name)
        if is_newer or file.inode not in self.files:
            self.files[file.inode] = replace(file, is_history=not is_newer)

    def _plain_files_in(self, folder: str) -> list[str]:
        """Not those that are excluded, under this path or under the folder's real one."""
        real = os.path.realpath(folder)
        if real != folder and self._globs.excludes(real):
            return []
        names = [name for name, entry in self._list(folder).items() if not entry.is_symlink()]
        for each in {folder, real}:
            names = [name for name in names if not self._is_left_out(os.path.join(each, name))]
        return names

    def _is_left_out(self, path: str) -> bool:
        return self._globs.excludes_itself(path) or self._globs.is_own_state(*os.path.split(path))

    def _add(self, named: File, wanted: Glob, is_matched: bool) -> None:
        file = self._look_at(named, is_named_exactly=named.name == wanted.text)
        if file:
            self.globs_with_files.add(wanted.text)
        if file and (file.inode not in self.files or (is_matched and file.inode not in self._matched)):
            is_history = self._history.includes(file, wanted, is_matched=is_matched)
            self.files[file.inode] = replace(file, is_history=True) if is_history else file
            if is_matched:
                self._matched.add(file.inode)

    def _look_at(self, file: File, *, is_named_exactly: bool = False) -> File | None:
        try:
            status = os.stat(file.path)
        except OSError as error:
            self._complain(file.path, error)
            self.other_paths.append((file.path, 0, 0, 0))
            return None
        if stat.S_ISDIR(status.st_mode) and is_named_exactly:
            self._log.warning('%s is a folder; to read its files, write "%s/*"', file.name, file.name)
        elif file.path.endswith(UNSUPPORTED_SUFFIXES):
            self._log.warning(
                "%s is skipped: of archives, gzip, zstd, xz and bzip2 are read; exclude it", file.path
            )
        elif stat.S_ISFIFO(status.st_mode) and is_named_exactly:
            self._log.warning("%s is a pipe, which is not read; give it to a stdin source", file.name)
        elif stat.S_ISREG(status.st_mode):
            folder = self.folders.get(os.path.dirname(file.path))
            return file.with_status(status, folder[1] if folder else 0)
        return None

    def _complain(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._log.warning(
                "cannot look at %s: %s; it is tried again when that changes", path, error.strerror
            )
            self.has_failed = True


def _inodes_of(entries: dict[str, os.DirEntry[str]]) -> dict[str, int]:
    return {name: entry.inode() for name, entry in entries.items()}


def _subfolders_of(entries: dict[str, os.DirEntry[str]]) -> list[str]:
    return [entry.path for entry in entries.values() if entry.is_dir(follow_symlinks=False)][:MAX_SUBFOLDERS]


def watch(path: str) -> Watched:
    try:
        status = os.stat(path)
    except OSError:
        return path, 0, 0, 0
    return path, status.st_ino, status.st_size, status.st_ctime_ns
