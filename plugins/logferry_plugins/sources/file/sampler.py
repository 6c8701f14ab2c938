"""Takes the samples that `decide` asks for. It decompresses in small steps, so that tailing goes on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from msgspec.structs import replace

from logferry_plugins.sources.file.actions import TakeSample
from logferry_plugins.sources.file.content import DECOMPRESS_AT_ONCE, Decompressor, Moved, OpenFile
from logferry_plugins.sources.file.fingerprint import (
    MAX_HEADER,
    WINDOW,
    Fingerprint,
    digests_of,
    mark_offsets,
)
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.snapshot import Failure, File, Inode, Place, Sample


class Sampler:
    def __init__(self, files: OpenFiles, complain: Callable[[File, OSError], None]) -> None:
        self._files, self._complain = files, complain
        self.samples: dict[Inode, Sample | Failure] = {}
        self.jobs: dict[Inode, Iterator[None]] = {}
        """The archives that are being decompressed. Only the first is open."""

    def keep_current(self, files: Mapping[Inode, File]) -> None:
        """Forget every sample but those of archives that have not changed."""
        for inode, sample in list(self.samples.items()):
            file = files.get(inode)
            if file and isinstance(sample, Sample) and sample.packed and _is_unchanged(sample.file, file):
                sample.file = replace(file, created=sample.file.created)
            else:
                self.forget(inode)

    def forget(self, inode: Inode) -> None:
        self.samples.pop(inode, None)
        self.jobs.pop(inode, None)

    def take(self, request: TakeSample) -> bool:
        """False if the answer has to wait for `advance`."""
        file, sample = request.file, self.samples.get(request.file.inode)
        if isinstance(sample, Sample) and sample.packed:
            if file.inode not in self.jobs:
                self.jobs[file.inode] = self._decompress(sample, {*request.offsets, *sample.digests})
                return len(self.jobs) == 1 and self.advance()
            return False
        with self._noting_failure(file), self._opened(file) as opened:
            sample = self.samples[file.inode] = sample or sample_of(opened, file)
            assert isinstance(sample, Sample)
            if sample.whole and request.offsets:
                sample.digests |= {offset: opened.digest_at(offset) for offset in request.offsets}
                if not sample.whole.still_begins(opened.digest_at):
                    raise Moved
        return True

    def advance(self) -> bool:
        """Decompress a little of one archive. True if that was the last of it."""
        inode, job = next(iter(self.jobs.items()))
        for _ in job:
            return False
        del self.jobs[inode]
        return True

    def are_consistent(self) -> bool:
        """Whether the samples can all have been taken at one moment, so that they may be compared."""
        for sample in [each for each in self.samples.values() if isinstance(each, Sample)]:
            may_be_a_copy = sample.file.place not in (Place.LIVE, Place.NOWHERE)
            compared = sample.whole if sample.digests and not sample.packed else None
            if not (may_be_a_copy or compared):
                continue
            with self._noting_failure(sample.file), self._opened(sample.file) as opened:
                if may_be_a_copy and opened.status().st_size != sample.file.size:
                    raise Moved
                if compared and not compared.still_begins(opened.digest_at):
                    raise Moved
        return Failure.CHANGED not in self.samples.values()

    def _decompress(self, sample: Sample, offsets: set[int]) -> Iterator[None]:
        file = sample.file
        with self._noting_failure(file), closing(OpenFile(file.path, file.inode)) as opened:
            yield from decompress(opened, sample, offsets)

    @contextmanager
    def _opened(self, file: File) -> Iterator[OpenFile]:
        if held := self._files.get(file.inode):
            yield held
        else:
            with closing(OpenFile(file.path, file.inode)) as opened:
                yield opened

    @contextmanager
    def _noting_failure(self, file: File) -> Iterator[None]:
        try:
            yield
        except Moved:
            self.samples[file.inode] = Failure.CHANGED
        except OSError as error:
            self.samples[file.inode] = Failure.UNREADABLE
            self._complain(file, error)


def sample_of(opened: OpenFile, file: File) -> Sample:
    """Raises Moved if the file shrinks meanwhile."""
    file = replace(file.with_status(opened.status()), created=opened.created())
    start = opened.read(0, min(file.size, MAX_HEADER))
    head = Fingerprint().grown(digests_of(start), len(start.rstrip(b"\0"))) or Fingerprint()
    whole = head.grown(opened.digest_at, file.size)
    if len(start) < min(file.size, MAX_HEADER) or not whole or not head.still_begins(opened.digest_at):
        raise Moved
    return Sample(file, packed=whole) if opened.codec() else Sample(file, None, whole, head)


def decompress(opened: OpenFile, sample: Sample, offsets: set[int]) -> Iterator[None]:
    """Complete the sample of an archive, and yield between the steps."""
    wanted = sorted({0, *offsets, *mark_offsets(2**62)}, reverse=True)
    digests: dict[int, int | None] = dict.fromkeys(offsets)
    content, data = Decompressor(opened), b""
    while True:
        fresh = content.read(DECOMPRESS_AT_ONCE)
        data = data[-WINDOW:] + fresh
        digest_at = digests_of(data, content.position - len(data))
        while wanted[-1] <= content.position:
            offset = wanted.pop()
            digests[offset] = digest_at(offset)
        if len(fresh) < DECOMPRESS_AT_ONCE:
            break
        yield
    digests[content.position] = digest_at(content.position)
    sample.whole, sample.digests = Fingerprint().grown(digests.get, content.position), digests
    sample.is_cut_short = content.is_cut_short


def _is_unchanged(sampled: File, file: File) -> bool:
    return (sampled.size, sampled.modified, sampled.changed) == (file.size, file.modified, file.changed)
