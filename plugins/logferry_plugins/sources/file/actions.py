"""What `decide` can ask for. A request is answered in the snapshot; a change is applied to the catalog."""

from msgspec import Struct

from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.snapshot import File


class TakeSample(Struct):
    """Sample a file, with digests at these offsets. An archive is decompressed only if there are any."""

    file: File
    offsets: set[int]


class Search(Struct):
    """Find out whether a generation's folder is within reach."""

    generation: Generation
    thorough: bool
    """Also look for its file there and in the subfolders, under any name."""


class Wait(Struct):
    """Something about this log is undecided. Scan again soon."""

    log: str


class Add(Struct, gc=False):
    """The file is a new generation or, with an `original`, a copy of a known one."""

    file: File
    fingerprint: Fingerprint
    packed: Fingerprint | None
    original: Generation | None = None


class Skip(Struct):
    """The file is a new generation, and what it holds now counts as read."""

    file: File


class Move(Struct):
    """The generation is in this file, which may be the one that it was in."""

    generation: Generation
    file: File
    fingerprint: Fingerprint
    packed: Fingerprint | None


class Rename(Struct):
    """The generation was moved to another watched name, and is that name's log from now on."""

    generation: Generation


class Miss(Struct):
    generation: Generation
    was_truncated: bool = False


class Suspend(Struct):
    """Stop holding up the later generations for a missing one."""

    generation: Generation
    state: State


class ReportLoss(Struct):
    generation: Generation
    size: int
    """0 if it is not known whether any bytes were unread."""
    lookalike: str | None = None
    """A file that may hold it, and that was not sent for want of proof."""


class Forget(Struct):
    generation: Generation


class Learn(Struct):
    """Files named in this pattern, and written at this time or later, are generations of the log."""

    pattern: str
    log: str
    since: int
    unused_since: float = 0.0
    """When the log was left with no file. Its next one may be made and rotated between two scans."""


Request = TakeSample | Search
Change = Add | Move | Rename | Miss | Suspend | Forget | Learn
Action = Request | Change | Skip | Wait | ReportLoss
