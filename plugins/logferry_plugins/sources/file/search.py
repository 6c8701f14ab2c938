"""Looks beyond the watched names for generations whose file is gone or truncated. It opens no file."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.names import ARCHIVE_SUFFIXES, UNSUPPORTED_SUFFIXES, without_stamp
from logferry_plugins.sources.file.scan import Watched, watch
from logferry_plugins.sources.file.snapshot import File, Place

MAX_DEPTH = 3
MAX_ENTRIES_IN_SUBFOLDERS = 20_000


def search(generations: Iterable[Generation], globs: Globs, listed: list[Watched]) -> Iterator[File]:
    """The files that have the inode number of one, or are named after its log.

    Their `name` is the log's real path. The folders that it lists are added to `listed`.
    """
    by_folder: dict[str, list[tuple[Generation, str]]] = {}
    for generation in generations:
        homes = [os.path.realpath(generation.log) if os.path.islink(generation.log) else generation.log]
        # A link that is gone no longer tells where its log was, but the generation's last path does.
        if generation.is_open_ended and generation.file.path not in homes:
            homes.append(generation.file.path)
        for home in homes:
            by_folder.setdefault(os.path.dirname(home), []).append((generation, home))
    for folder, sought in by_folder.items():
        by_number = {generation.file.inode[1]: (generation, home) for generation, home in sought}
        by_name = {os.path.basename(home): (generation, home) for generation, home in sought}
        by_stem = {os.path.splitext(name)[0]: found for name, found in by_name.items()}
        for entry, neighbours in _walk(folder, globs, listed):
            names = sorted(without_stamp(entry.name), key=len, reverse=True)
            # In a subfolder that has a log of that name, the file is a rotation of that one.
            if os.path.dirname(entry.path) != folder and any(
                name in by_name and name in neighbours for name in names
            ):
                continue
            matches = [by_name.get(name) for name in names]
            matches += map(by_stem.get, names) if entry.name.endswith(ARCHIVE_SUFFIXES) else ()
            matches.append(by_number.get(entry.inode()))  # last, since inodes are reused
            found = next(filter(None, matches), None)
            if (
                found
                and not entry.name.endswith(UNSUPPORTED_SUFFIXES)
                and not _is_excluded(entry.path, globs)
            ):
                with suppress(OSError):
                    yield File(entry.path, found[1], found[0].log, Place.ELSEWHERE).with_status(entry.stat())


def _walk(
    top: str, globs: Globs, listed: list[Watched]
) -> Iterator[tuple[os.DirEntry[str], dict[str, os.DirEntry[str]]]]:
    """Each regular file with its folder's listing: the nearest folders first, and among those the newest."""
    folders, room = deque([(top, 0)]), MAX_ENTRIES_IN_SUBFOLDERS
    while folders and room > 0:
        folder, depth = folders.popleft()
        entries, subfolders = {}, []
        listed.append(watch(folder))
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                entries[entry.name] = entry
                if depth and len(entries) >= room:
                    break
        room -= len(entries) if depth else 0
        for entry in entries.values():
            if globs.is_own_state(folder, entry.name):
                continue
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    yield entry, entries
                # logrotate's olddir may be a link to another disk.
                elif depth < MAX_DEPTH and entry.is_dir(follow_symlinks=not depth):
                    subfolders.append((-entry.stat().st_mtime_ns, entry.path))
        folders += [(path, depth + 1) for _, path in sorted(subfolders) if not globs.excludes_itself(path)]


def _is_excluded(path: str, globs: Globs) -> bool:
    return globs.excludes(path) or globs.excludes(os.path.realpath(path))


def is_within_reach(generation: Generation, globs: Globs) -> bool:
    """False if its volume is away or unreadable, or if the config has stopped naming it."""
    file = generation.file
    if not (globs.covers(generation.name) or globs.may_read(file.path) or globs.covers(generation.log)):
        return False
    path = file.path
    while True:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            path = os.path.dirname(path)
        except OSError:
            return False
        else:
            if path != file.path:  # a device's number can also change at a reboot
                return status.st_dev == file.inode[0] or os.path.exists(generation.log)
            is_there = (status.st_dev, status.st_ino) == file.inode
            return not is_there or generation.was_truncated or globs.may_read(path)
