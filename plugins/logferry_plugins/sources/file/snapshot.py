"""What was seen on disk, as plain values."""

import enum
import os

from msgspec import Struct, field, structs

from logferry_plugins.sources.file.fingerprint import Fingerprint

Inode = tuple[int, int]
SECOND = 10**9


class Place(enum.Enum):
    LIVE = enum.auto()
    """At a watched name, where a writer would open it."""
    ROTATED = enum.auto()
    """A sibling of a watched name, or named in a learned pattern."""
    LISTED = enum.auto()
    """Where the `rotated` option says. It may belong to any of the source's logs."""
    ELSEWHERE = enum.auto()
    """Found by a search. It is sent only on proof that it holds a known generation."""
    NOWHERE = enum.auto()
    """Deleted or moved out of sight, and reachable only through our descriptor."""


class File(Struct, frozen=True, gc=False):
    path: str
    name: str
    """What its events give as `file`, if it is a new generation."""
    log: str
    """The watched path that it seems to be a generation of."""
    place: Place
    inode: Inode = (0, 0)
    size: int = 0
    modified: int = 0
    changed: int = 0
    created: int = 0
    """0 if the file system does not say, or the file has not been sampled."""
    folder: int = 0
    """The inode number of its folder, if that was listed."""
    is_history: bool = False
    """It is from before its place was watched, so it is not to be sent."""
    is_open: bool = False
    """We have held it open, so its inode cannot have been reused. It is set only for a file that has no
    birth time, or that has left the watched names."""
    is_deleted: bool = False

    @property
    def is_current(self) -> bool:
        """It is the log itself. A rotation of it is LIVE too, if a glob matches it and the log is absent."""
        return self.place is Place.LIVE and self.name == self.log

    def with_status(self, status: os.stat_result, folder: int = 0) -> "File":
        current = structs.replace(
            self,
            inode=(status.st_dev, status.st_ino),
            size=status.st_size,
            modified=status.st_mtime_ns,
            changed=status.st_ctime_ns,
            folder=folder or self.folder,
        )
        return self if current == self else current  # sharing saves memory when there are many files

    def has_time_of(self, other: "File") -> bool:
        """gzip, rsync and `cp -p` keep a file's time. One that is rounded to the second proves nothing."""
        return self.modified == other.modified and self.modified % SECOND != 0

    def written_since(self, time: int) -> bool:
        """Allows for tools such as bzip2, which round a file's time down to the second."""
        return self.modified >= (time if self.modified % SECOND else time - time % SECOND)


class Sample(Struct, gc=False):
    """What a file holds."""

    file: File
    """As it was when it was sampled."""
    packed: Fingerprint | None = None
    """For an archive: of its compressed bytes."""
    whole: Fingerprint | None = None
    """Of all its content. None for an archive until it has been decompressed."""
    head: Fingerprint = Fingerprint()
    """Of its first MAX_HEADER bytes, less any NULs at their end, which a writer may still fill."""
    digests: dict[int, int | None] = field(default_factory=dict)
    """At the offsets that were asked for."""
    is_cut_short: bool = False
    """It is an archive that is unfinished or damaged."""


class Failure(enum.Enum):
    CHANGED = enum.auto()
    """It moved or shrank while it was being sampled."""
    UNREADABLE = enum.auto()


class Snapshot(Struct):
    now: float
    files: dict[Inode, File]
    first_seen: dict[Inode, float] = field(default_factory=dict)
    """For the files that an earlier scan left undecided."""
    samples: dict[Inode, Sample | Failure] = field(default_factory=dict)
    searched: dict[bytes, bool] = field(default_factory=dict)
    """By stream id, the generations that were searched for. False if their place is out of reach."""
    folder_times: dict[str, int] = field(default_factory=dict)
    """For the folders of files that have grown for the first time: when a name last changed in or below."""
    is_first: bool = False
    """Nothing was watching before it, as after a restart."""
