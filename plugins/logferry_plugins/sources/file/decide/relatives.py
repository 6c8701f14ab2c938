"""Finds the few generations that are worth comparing with a file, among thousands."""

import os
from collections.abc import Mapping

from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.names import ARCHIVE_SUFFIXES, uncompressed, without_stamp
from logferry_plugins.sources.file.snapshot import File, Inode, Place

# Thousands of logs may begin alike.
MAX_WITH_SAME_START = 16


class Relatives:
    def __init__(self, files: Mapping[Generation, File]) -> None:
        """Of generations that begin alike, only the last in `files` are found by that alone."""
        self._all = list(files)
        self._by_path: dict[str, list[Generation]] = {}
        self._by_inode_number: dict[int, list[Generation]] = {}
        self._by_time: dict[int, list[Generation]] = {}
        self._by_start: dict[tuple[int, ...], list[Generation]] = {}
        self._found: dict[Inode, list[Generation]] = {}
        for generation, file in files.items():
            for path in {generation.log, uncompressed(file.path)}:
                self._by_path.setdefault(path, []).append(generation)
            self._by_inode_number.setdefault(file.inode[1], []).append(generation)
            self._by_time.setdefault(file.modified, []).append(generation)
            self._by_start.setdefault(generation.fingerprint.marks[:1], []).append(generation)

    def of(self, file: File, content: Fingerprint | None = None) -> list[Generation]:
        if not self._all or (file.place is Place.LISTED and file.log == file.path):
            return self._all
        if file.inode not in self._found:
            self._found[file.inode] = self._by_name_and_time(file)
        alike = self._by_start.get(content.marks[:1], []) if content and content.marks else []
        return list(dict.fromkeys(self._found[file.inode] + alike[-MAX_WITH_SAME_START:]))

    def _by_name_and_time(self, file: File) -> list[Generation]:
        folder, name = os.path.split(file.path)
        paths = [file.log, uncompressed(file.path)]
        for parent in (folder, os.path.dirname(folder)):
            paths += [os.path.join(parent, log) for log in sorted(without_stamp(name))]
        found = [generation for path in paths for generation in self._by_path.get(path, ())]
        found += self._by_inode_number.get(file.inode[1], ())
        if file.path.endswith(ARCHIVE_SUFFIXES):
            found += self._by_time.get(file.modified, ())
        return found
