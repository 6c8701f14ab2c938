"""Records which transforms are in a call, so that the next start knows what a crash or a hang interrupted."""

import mmap
import os
import struct
import threading
from pathlib import Path
from typing import NamedTuple

from logferry.state.folder import open_private

FILE_NAME = "calls"
# The number of events, or 0 between calls; the strikes; the event's id; the name. deadline.pyx reads it too.
_CALL, _NAME = struct.Struct("<II32s"), struct.Struct("88s")
SLOT_SIZE, SLOTS = _CALL.size + _NAME.size, 512


class Call(NamedTuple):
    events: int
    strikes: int = 0
    """How many runs in a row end in a call with only this event, if this one ends now."""
    event_id: bytes = b""


class CallMark:
    """One transform's slot. Writing it is no system call, and outlives the process."""

    def __init__(self, memory: mmap.mmap | bytearray, at: int, interrupted: Call | None) -> None:
        self._memory, self._at, self.interrupted = memory, at, interrupted

    @classmethod
    def unrecorded(cls) -> "CallMark":
        return cls(bytearray(SLOT_SIZE), 0, None)

    def enter(self, call: Call) -> None:
        _CALL.pack_into(self._memory, self._at, *call)

    def leave(self) -> None:
        _CALL.pack_into(self._memory, self._at, 0, 0, b"")


class CallMarks:
    """It is never closed, since a thread that was left behind may still write to it."""

    def __init__(self, state_dir: Path) -> None:
        self._lock, self._slots, before = threading.Lock(), dict[bytes, int](), b""
        try:
            with open(open_private(state_dir / FILE_NAME), "r+b") as file:
                before = file.read(SLOT_SIZE * SLOTS)
                # Allocated now, since a write to a hole in a mapped file is fatal on a full disk.
                os.posix_fallocate(file.fileno(), 0, SLOT_SIZE * SLOTS)
                self.memory = mmap.mmap(file.fileno(), SLOT_SIZE * SLOTS)
        except OSError:
            self.memory = mmap.mmap(-1, SLOT_SIZE * SLOTS)
        self._interrupted: dict[bytes, Call] = {}
        for at in range(0, len(before) - SLOT_SIZE + 1, SLOT_SIZE):
            if (call := Call(*_CALL.unpack_from(before, at))).events:
                self._interrupted[_NAME.unpack_from(before, at + _CALL.size)[0]] = call
                CallMark(self.memory, at, None).leave()

    def of(self, place: str) -> CallMark:
        name = _NAME.pack(place.encode()[: _NAME.size - 1])
        with self._lock:
            if name not in self._slots and len(self._slots) == SLOTS:
                return CallMark.unrecorded()
            at = self._slots.setdefault(name, len(self._slots) * SLOT_SIZE)
            _NAME.pack_into(self.memory, at + _CALL.size, name)
            return CallMark(self.memory, at, self._interrupted.pop(name, None))
