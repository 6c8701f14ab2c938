"""A generation: the bytes that were written to a log between two rotations, whichever file holds them now."""

import enum

from msgspec import Struct, field

from logferry import FramingState
from logferry_plugins.sources.file.docker import Container
from logferry_plugins.sources.file.fingerprint import MAX_HEADER, Fingerprint
from logferry_plugins.sources.file.snapshot import File, Place, Sample

# Event ids are offsets in a generation. A header does not tell one generation from the next, so this many
# additions to a small live file, and what it holds after a rotation, are fingerprinted and committed before
# they are sent. Otherwise a crash and a truncation could give the same ids to other lines.
GUARDED_WRITES = 3
# Seconds for which what may come back is remembered.
KEPT_FOR = 30 * 86400


class State(enum.Enum):
    LIVE = "live"
    """In the file that its writer opens."""
    ROTATED = "rotated"
    """In a file of another name."""
    OPEN_ONLY = "open only"
    """Its file was deleted or moved out of sight, and we hold it open."""
    COPY = "copy"
    """A duplicate of the start of another generation. It is not read, but that one may move into its file."""
    MISSING = "missing"
    """Its file is gone or was truncated, and it is being looked for."""
    AWAITED = "awaited"
    """It may be in a file that cannot be read yet, such as an unfinished archive."""
    AWAY = "away"
    """Its volume or its glob is gone. It may come back."""
    LOST = "lost"
    """Its loss was reported. It is still recognised if it turns up."""
    ENDED = "ended"
    """It is gone, and all of it was read. It is forgotten once its half line is sent."""


READABLE = (State.LIVE, State.ROTATED, State.OPEN_ONLY)
WITH_FILE = (*READABLE, State.COPY)


class Cursor(Struct, gc=False):
    """How far a generation has been read."""

    offset: int = 0
    framing: FramingState = field(default_factory=FramingState)
    last_read: float = 0.0
    recent: bytes = b""
    """The bytes just before `offset`, if it is small and was read lately."""
    is_stale: bool = False
    """Its file has changed since it was last looked at."""
    is_drained: bool = False
    """The rest of its file is NULs."""
    is_growing: bool = False
    """It has been written to since the last scan."""
    has_failed: bool = False
    """It could not be read, and waits for the next scan."""
    pending_commits: int = 0
    guarded_writes: int = GUARDED_WRITES

    @property
    def holds_text(self) -> bool:
        return bool(self.framing.progress.text or self.framing.progress.joins)


class Generation(Struct, eq=False, gc=False):
    """Only the catalog changes it, but for its cursor."""

    stream: bytes
    """Its id, from which its events' ids are made."""
    name: str
    """What its events give as `file`."""
    log: str
    state: State
    since: float
    """When it entered that state."""
    file: File
    """Where it was last seen."""
    fingerprint: Fingerprint
    """Of all that is known of its content, which includes all that was read."""
    packed: Fingerprint | None
    """Of the compressed bytes, if its file is an archive."""
    began: int
    """Its file's modification time when it was first seen."""
    rank: int
    """Its place in the order of its log's generations."""
    cursor: Cursor
    original: bytes | None = None
    """For a COPY: the stream id of the generation that it duplicates."""
    was_truncated: bool = False
    """Without a file: its last file still exists, with other content."""
    may_have_grown: bool = False
    """Without a file: a writer may have added to it after we last saw it."""
    container: Container | None = None
    """For Docker's logs, as last seen. It is saved, since `docker rm` may precede the last read."""

    def is_live_in(self, file: File) -> bool:
        return file.place is Place.LIVE and file.name == self.name

    def fingerprint_in(self, sample: Sample) -> Fingerprint:
        """Its fingerprint, extended over the first MAX_HEADER bytes of a file that holds it."""
        return sample.head if sample.head.length > self.fingerprint.length else self.fingerprint

    @property
    def unread(self) -> int:
        """The bytes that it is known to have beyond the cursor."""
        if self.original or self.cursor.is_drained:
            return 0
        return max(0, (self.fingerprint.length if self.packed else self.file.size) - self.cursor.offset)

    @property
    def is_at_another_name(self) -> bool:
        """It was moved to a watched name that is not a rotation's."""
        return self.state is State.ROTATED and self.file.place is Place.LIVE and not self.packed

    @property
    def is_open_ended(self) -> bool:
        """If its file is gone, it may have held more than we know."""
        return self.state is State.LIVE or self.may_have_grown

    @property
    def needs_a_file(self) -> bool:
        """Without one, lines may be lost."""
        return self.unread > 0 or self.is_open_ended

    @property
    def needs_reading(self) -> bool:
        cursor = self.cursor
        return cursor.framing.progress.backlog or (
            self.state in READABLE and (cursor.is_stale or self.unread > 0)
        )

    @property
    def is_small(self) -> bool:
        """What is known of it may be just a header, which its log's other generations have too."""
        return self.fingerprint.length < MAX_HEADER

    @property
    def is_guarded(self) -> bool:
        return self.cursor.guarded_writes > 0 and self.is_small and not self.packed

    @property
    def has_not_grown(self) -> bool:
        """Since the source started, we have seen no write to it but its first, which may be just a header."""
        return self.cursor.guarded_writes == GUARDED_WRITES
