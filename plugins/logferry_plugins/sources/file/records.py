"""The catalog as it is saved. docs/state.md explains the keys."""

import os
import time
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

import logferry
from logferry import FramingState
from logferry_plugins.sources.file.actions import Learn
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.docker import Container
from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.generation import Cursor, Generation, State
from logferry_plugins.sources.file.names import sibling_of
from logferry_plugins.sources.file.snapshot import File, Inode, Place

GENERATION, PATTERN, HEADER = "generation:", "pattern:", "header:"


class Record(msgspec.Struct, omit_defaults=True):
    name: bytes
    log: bytes
    path: bytes
    inode: Inode
    modified: int
    fingerprint: Fingerprint
    offset: int
    held: FramingState
    state: State
    since: float
    size: int
    rank: int
    packed: Fingerprint | None = None
    changed: int = 0
    created: int = 0
    folder: int = 0
    began: int = 0
    original: bytes | None = None
    truncated: bool = False
    may_have_grown: bool = False
    container: Container | None = None


def load_catalog(saved: Mapping[str, Any]) -> Catalog:
    generations = [
        _generation_of(bytes.fromhex(key.removeprefix(GENERATION)), value)
        for key, value in saved.items()
        if key.startswith(GENERATION)
    ]
    patterns = [
        Learn(os.fsdecode(bytes.fromhex(key.removeprefix(PATTERN))), os.fsdecode(value[0]), *value[1:])
        for key, value in saved.items()
        if key.startswith(PATTERN)
    ]
    catalog = Catalog(generations, patterns, lambda: os.urandom(16))
    catalog.headers = {
        os.fsdecode(bytes.fromhex(key.removeprefix(HEADER))): msgspec.convert(value, FramingState)
        for key, value in saved.items()
        if key.startswith(HEADER)
    }
    return catalog


def save_changes(catalog: Catalog, context: logferry.Context) -> None:
    for generation, is_kept in catalog.unsaved.items():
        context.save(GENERATION + generation.stream.hex(), _record_of(generation) if is_kept else None)
    for pattern in catalog.unsaved_patterns:
        learned = catalog.patterns.get(pattern)
        value = learned and (os.fsencode(learned.log), learned.since, learned.unused_since)
        context.save(PATTERN + os.fsencode(pattern).hex(), value)
    for log in catalog.unsaved_headers:
        context.save(HEADER + os.fsencode(log).hex(), catalog.headers.get(log))
    catalog.unsaved.clear()
    catalog.unsaved_headers.clear()
    catalog.unsaved_patterns.clear()


def _record_of(generation: Generation) -> Record:
    file, cursor = generation.file, generation.cursor
    return Record(
        os.fsencode(generation.name),
        os.fsencode(generation.log),
        os.fsencode(file.path),
        file.inode,
        file.modified,
        generation.fingerprint,
        cursor.offset,
        cursor.framing,
        generation.state,
        generation.since,
        file.size,
        generation.rank,
        generation.packed,
        file.changed,
        file.created,
        file.folder,
        generation.began,
        generation.original,
        generation.was_truncated,
        generation.may_have_grown,
        generation.container,
    )


def _generation_of(stream: bytes, saved: dict[str, Any]) -> Generation:
    record = msgspec.convert(saved if "state" in saved else _from_format_1(saved), Record)
    name, log, path = map(os.fsdecode, (record.name, record.log, record.path))
    place = Place.LIVE if record.state is State.LIVE else Place.ROTATED
    times = record.modified, record.changed, record.created
    file = File(path, name, log, place, record.inode, record.size, *times, record.folder)
    # The times in a join are another boot's, so the wait for more lines starts anew.
    now, progress = time.monotonic(), record.held.progress
    joins = tuple(replace(join, begun=now, touched=now) for join in progress.joins)
    record.held.progress = replace(progress, joins=joins)
    return Generation(
        stream,
        name,
        log,
        record.state,
        record.since,
        file,
        record.fingerprint,
        record.packed,
        record.began,
        record.rank,
        Cursor(record.offset, record.held, last_read=now),
        record.original,
        record.truncated,
        record.may_have_grown,
        record.container,
    )


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    was_rotated = saved.get("packed") or sibling_of(os.path.basename(os.fsdecode(saved["path"])))
    if saved.get("missing_since"):
        state = State.AWAY
    elif saved.get("overwritten"):
        state = State.MISSING
    else:
        state = State.ROTATED if was_rotated else State.LIVE
    return saved | {
        "state": state.value,
        "since": saved.get("missing_since") or time.time(),
        "size": max(saved["offset"], saved["fingerprint"][0])
        if not saved.get("packed")
        else saved["packed"][0],
        "rank": saved["modified"],
        "folder": -1,  # it was not kept, so the file may have been restored
        "truncated": saved.get("overwritten", False),
    }
