"""What a snapshot proves about a file and a generation. Nothing here reads a file or the clock.

Equal content alone proves nothing, since logs share headers and jobs write the same lines. Nor does an inode,
which is reused. Bytes are skipped only if the content is the same and the file is related to the generation.
"""

import os

from logferry_plugins.sources.file.actions import TakeSample
from logferry_plugins.sources.file.fingerprint import MAX_HEADER, Fingerprint, digests_of
from logferry_plugins.sources.file.generation import WITH_FILE, Generation, State
from logferry_plugins.sources.file.names import is_rotation_name, is_surely_rotation_name, uncompressed
from logferry_plugins.sources.file.snapshot import SECOND, Failure, File, Inode, Place, Sample, Snapshot

# A copy's last write can come this long after it last read its original.
MAX_WRITE_LAG = SECOND // 10


class Unknown(Exception):
    """The snapshot cannot tell yet."""


class Evidence:
    def __init__(self, snapshot: Snapshot) -> None:
        self._samples = snapshot.samples
        self.requests: dict[Inode, TakeSample] = {}
        """What would answer the questions that raised Unknown."""

    def sample(self, file: File, *offsets: int) -> Sample | None:
        """None if it is unreadable. Only with `offsets` is an archive sure to have been decompressed."""
        sample = self._samples.get(file.inode)
        if sample is Failure.UNREADABLE:
            return None
        if isinstance(sample, Sample) and (sample.whole or not offsets):
            return sample
        raise self._ask(file, offsets)

    def begins(self, start: Fingerprint, sample: Sample) -> bool:
        """The sampled file starts with that content."""
        whole = sample.whole
        if whole and (start.length > whole.length or not start.agrees_with(whole)):
            return False
        if whole and start.length in (0, whole.length):
            return True
        if start.length not in sample.digests:
            raise self._ask(sample.file, (start.length,))
        return sample.digests[start.length] == start.last

    def holds(self, sample: Sample, generation: Generation) -> bool:
        """The file starts with all that is known of the generation."""
        if generation.packed and (generation.packed == sample.packed or not generation.fingerprint.length):
            return generation.packed == sample.packed
        if generation.cursor.offset > generation.fingerprint.length:  # it was skipped while unreadable
            return is_same_file(sample.file, generation) and sample.file.size >= generation.cursor.offset
        return self.begins(generation.fingerprint, sample)

    def _ask(self, file: File, offsets: tuple[int, ...]) -> Unknown:
        if self._samples.get(file.inode) is not Failure.CHANGED:
            self.requests.setdefault(file.inode, TakeSample(file, set())).offsets.update(offsets)
        return Unknown()


def is_start_of(sample: Sample, generation: Generation) -> bool:
    """For a generation whose file is gone: a copy that was made before the last of it was read."""
    content, known, cursor = sample.whole, generation.fingerprint, generation.cursor
    if not (content and 0 < content.length < known.length and content.agrees_with(known)):
        return False
    if content.length >= 2 * MAX_HEADER:  # a mark that agrees lies beyond any header
        return True
    recent = digests_of(cursor.recent, cursor.offset - len(cursor.recent))
    return (
        not _is_too_late_for_a_part(sample.file, generation.file) and recent(content.length) == content.last
    )


def _is_too_late_for_a_part(shorter: File, original: File) -> bool:
    """A copy made after the original's last write would hold all of it, so this one just has its header."""
    return shorter.modified > original.modified + MAX_WRITE_LAG


def is_same_file(file: File, generation: Generation) -> bool:
    """It is the file that the generation was last seen in, and not a later one with the same inode."""
    last = generation.file
    if file.created and last.created:  # a device's number can change at a reboot
        return (file.inode[1], file.created) == (last.inode[1], last.created)
    if not file.created and _may_have_taken_its_inode(file, generation):
        return False
    existed_then = file.created <= max(last.modified, last.changed) or file.modified == last.modified
    return file.inode == last.inode and (existed_then or generation.packed is not None)


def _may_have_taken_its_inode(file: File, generation: Generation) -> bool:
    """For a file with no birth time, as on NFS. An inode is reused only once it is closed."""
    last = generation.file
    is_held = generation.state in WITH_FILE and (file.is_open or file.place is Place.NOWHERE)
    if is_held or not generation.is_small or (file.size, file.modified) == (last.size, last.modified):
        return False
    # Doubt loses nothing if the file is watched: it is read in any case, and can be matched by its content.
    stays_live = generation.is_open_ended and generation.is_live_in(file)
    return not stays_live and file.place is not Place.ELSEWHERE


def is_related(sample: Sample, generation: Generation, shared: int) -> bool:
    """Whether another file that starts with `shared` bytes of the generation does so by no coincidence."""
    file, last = sample.file, generation.file
    if is_same_file(file, generation):
        return True
    has_been_gone = generation.state in (State.AWAY, State.LOST)
    if has_been_gone and file.modified > generation.since * SECOND and shared < MAX_HEADER:
        return False  # a later generation with the same header
    if not shared:
        return _follows_empty(sample, generation)
    if file.place is Place.ELSEWHERE:  # olddir, logback and the like; a copy is born after its original
        return (
            file.log == generation.log
            and _is_named_after(file, generation)
            and not 0 < file.created < last.created
        )
    if file.place is Place.LISTED or (file.place is Place.ROTATED and is_of_log(generation, file.log)):
        return True  # a sibling, a learned pattern or `rotated`
    if generation.is_open_ended and was_restored(file, generation):
        return True
    return _is_related_watched_file(file, generation, shared)


def _follows_empty(sample: Sample, generation: Generation) -> bool:
    """An empty generation is the start of any file, so the name and the times must say it all."""
    file, last = sample.file, generation.file
    may_have_content = generation.needs_a_file or generation.packed is not None
    if not (may_have_content and file.written_since(last.modified)):
        return False
    if file.log == generation.log and file.place in (Place.ROTATED, Place.LISTED):
        return True
    if file.place is Place.ELSEWHERE:
        is_named = file.log == generation.log and is_surely_rotation_name(file.path, file.name)
    else:
        is_named = _is_below(file.path, generation.log) and is_surely_rotation_name(file.path, generation.log)
    return is_named and not 0 < file.created < last.modified


def _is_below(path: str, log: str) -> bool:
    """It is in the log's folder or in a subfolder."""
    return path.startswith(os.path.join(os.path.dirname(log), ""))


def _is_related_watched_file(file: File, generation: Generation, shared: int) -> bool:
    """A glob matches it, or matches what it was compressed from, as if it were a log of its own."""
    last = generation.file
    if not _is_below(file.path, last.path):
        return False
    if file.name != generation.name and _is_named_after(file, generation):
        return True
    is_of_no_other_log = file.is_current or file.log in (generation.log, uncompressed(file.path))
    kept_time = file.has_time_of(last) and shared == generation.fingerprint.length
    return is_of_no_other_log and (kept_time or shared >= MAX_HEADER)


def was_restored(file: File, generation: Generation) -> bool:
    """It has the generation's path in another folder, as after a restore or a move to another disk."""
    last = generation.file
    is_same_folder = (file.inode[0], file.folder) == (last.inode[0], last.folder)
    return file.path == last.path and bool(file.folder and last.folder) and not is_same_folder


def is_of_log(generation: Generation, log: str) -> bool:
    """A glob may have matched it as a log of its own, before its name was known to be a rotation's."""
    return generation.log == log or (_is_below(generation.log, log) and is_rotation_name(generation.log, log))


def _is_named_after(file: File, generation: Generation) -> bool:
    last = generation.file.path
    if file.path != last and uncompressed(file.path) == uncompressed(last):
        return True
    return is_rotation_name(file.path, generation.name) or is_rotation_name(file.path, last)


def may_be_copied_between(sample: Sample, earlier: int, later: int) -> bool:
    """Whether it can be a copy made in that span. An archive may bear the later time of its compression."""
    file = sample.file
    return not 0 < file.created < earlier and (file.modified <= later or sample.packed is not None)


def was_made_just_before_deletion(archive: File, deleted: File) -> bool:
    """logrotate dates the archive of a copy by the log's last write, so its modification time is no guide."""
    made = archive.created or archive.changed
    return deleted.place is Place.NOWHERE and deleted.modified <= made <= deleted.changed


def could_be_copied_from(copy: Sample, generation: Generation, file: File, size: int) -> bool:
    """Whether the times allow that a duplicate of the generation's start was copied from `file`.

    If not, it is another generation that has the same lines. `size` is that of the file's content.
    """
    assert copy.whole
    made, length = copy.file.modified, copy.whole.length
    is_twin = uncompressed(copy.file.path) == uncompressed(file.path) and length == size
    if is_twin and file.place is not Place.NOWHERE:  # as `gzip --keep` leaves
        return True
    if copy.packed and length == size and was_made_just_before_deletion(copy.file, file):
        return True
    if not copy.file.written_since(generation.began):
        return False
    if file.place is Place.LIVE:  # a file that was written after the copy, and did not grow, was rewritten
        return length < size or copy.file.written_since(file.modified)
    if file.place is Place.NOWHERE:  # `changed` is when it was deleted
        is_a_later_header = length < min(size, MAX_HEADER) and _is_too_late_for_a_part(copy.file, file)
        return made <= file.changed and not is_a_later_header
    return length >= MAX_HEADER or (made <= file.modified and length < size) or copy.file.has_time_of(file)
