"""The files that a source holds open. An open file can be read to its end whatever happens to its name."""

from collections.abc import Callable, Container

from logferry_plugins.sources import descriptors
from logferry_plugins.sources.file.content import Moved, OpenFile
from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.snapshot import Inode


class OpenFiles:
    """It lasts through a reload, since a descriptor may be all that still leads to a file."""

    def __init__(self) -> None:
        self._files: dict[Inode, OpenFile] = {}
        self._idle: dict[Inode, Generation] = {}
        """Those that had nothing to read when they were last used, least recent first."""
        self.before_closing: Callable[[], None] = lambda: None

    def get(self, inode: Inode) -> OpenFile | None:
        return self._files.get(inode)

    def open(self, generation: Generation) -> OpenFile:
        """Raises Moved or OSError."""
        file = generation.file
        if opened := self._files.get(file.inode):
            return opened
        opened = self.adopt(file.path, file.inode)
        # While it was closed, a later rotation may have taken both its name and its inode.
        if file.created and opened.created() not in (0, file.created):
            self.release(file.inode)
            raise Moved
        return opened

    def adopt(self, path: str, inode: Inode) -> OpenFile:
        if inode not in self._files:
            self._files[inode] = OpenFile(path, inode)
            descriptors.files.add(self._files[inode])
        return self._files[inode]

    @property
    def has_room(self) -> bool:
        return len(descriptors.files) < descriptors.max_files()

    @property
    def _is_over_limit(self) -> bool:
        return len(descriptors.files) > descriptors.max_files()

    def keep(self, generation: Generation) -> None:
        """After its use. Over the limit on descriptors, an idle file is closed, or else this one."""
        inode = generation.file.inode
        self._idle.pop(inode, None)
        if not generation.needs_reading:
            self._idle[inode] = generation
        if self._is_over_limit:
            self._close_some(generation)

    def _close_some(self, generation: Generation) -> None:
        inode = generation.file.inode
        while self._is_over_limit and self._idle:
            oldest = next(iter(self._idle))
            other = self._idle.pop(oldest)
            if not other.needs_reading and other.state is not State.OPEN_ONLY:
                self.release(oldest)
        opened = self.get(inode)
        can_reopen = opened and not opened.decompressor and generation.state is not State.OPEN_ONLY
        if self._is_over_limit and can_reopen:
            self.release(inode)

    def release(self, inode: Inode) -> None:
        self._idle.pop(inode, None)
        if opened := self._files.pop(inode, None):
            descriptors.files.remove(opened)
            opened.close()
            opened.decompressor = None

    def release_all_but(self, wanted: Container[Inode]) -> None:
        for inode in [inode for inode in self._files if inode not in wanted]:
            self.release(inode)

    def close(self) -> None:
        """The agent calls it when no source takes these files over."""
        try:
            self.before_closing()
        finally:
            self.release_all_but(())
