"""The generations that a source knows, kept in step with the disk and with the saved state."""

import os
import resource
import time
from collections.abc import Container, Iterator
from contextlib import suppress

import logferry
from logferry_plugins.sources.file.bodies import Body, Moved, OpenBodies
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.scan import Found, Inode

GENERATION = "generation:"
# Seconds for which a writer may go on using a file that was rotated, deleted or moved away.
GRACE = 5.0
MOVED_GRACE = 300.0
# A file that is out of reach rather than gone, as on an unmounted volume, keeps its position so long.
MAY_RETURN_FOR = 30 * 86400
MOST_THAT_MAY_RETURN = 10_000


class Catalog:
    def __init__(self, globs: Globs, context: logferry.Context, saved: dict[str, object]) -> None:
        self._globs, self._context = globs, context
        self.logs: dict[str, list[Generation]] = {}
        self.changed: set[Generation] = set()
        """Those to save with the next batch."""
        self.troubled = False
        """A file could not be read since the last scan began."""
        self._open: dict[Generation, None] = {}
        self._most_open = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        for key, record in saved.items():
            if key.startswith(GENERATION):
                generation = Generation.load(bytes.fromhex(key.removeprefix(GENERATION)), record)
                self.logs.setdefault(generation.log, []).append(generation)

    def __iter__(self) -> Iterator[Generation]:
        return iter([generation for generations in self.logs.values() for generation in generations])

    def add(self, generation: Generation) -> None:
        self.logs.setdefault(generation.log, []).append(generation)
        self.changed.add(generation)

    def remove(self, generation: Generation) -> None:
        self.close(generation)
        self.logs[generation.log].remove(generation)
        if not self.logs[generation.log]:
            del self.logs[generation.log]
        self.changed.discard(generation)
        self._context.save(GENERATION + generation.stream.hex(), None)

    def save(self) -> None:
        for generation in self.changed:
            self._context.save(GENERATION + generation.stream.hex(), generation.record())
        self.changed.clear()

    def complain(self, path: str, error: Exception) -> None:
        self.troubled = True
        advice = "; let the agent's user read it, or exclude it" * isinstance(error, PermissionError)
        cause = getattr(error, "strerror", None) or error
        self._context.log.warning("cannot read %s: %s%s", path, cause, advice)

    # Descriptors

    def keep_open(self, generation: Generation) -> None:
        """An open file can be read to its end whatever happens to it, so close only what must be."""
        if generation.body is None:
            return
        self._open.pop(generation, None)
        self._open[generation] = None
        while len(Body.everywhere) > self._most_open:
            idle = (other for other in self._open if other.found and not other.unread)
            spare = next(idle, generation if generation.found and not generation.inflater else None)
            if spare is None or spare.body is None:
                return
            self.close(spare)

    def close(self, generation: Generation) -> None:
        generation.close()
        self._open.pop(generation, None)

    def hand_over(self, bodies: OpenBodies) -> None:
        """Some of these may be all that still leads to a file."""
        for generation in self:
            if generation.body:
                bodies[generation.stream], generation.body = generation.body, None
            self.close(generation)

    def take_over(self, bodies: OpenBodies) -> None:
        for generation in self:
            is_wanted = self._globs.covers(generation.log) and not self._globs.excludes(generation.path)
            if is_wanted and generation.stream in bodies:
                generation.body, generation.stale = bodies.pop(generation.stream), not generation.packed
                if generation.packed:
                    generation.size = generation.fingerprint.length
                self._open[generation] = None
        bodies.close()

    # Where each generation is

    def lose(self, generation: Generation, *, overwritten: bool) -> None:
        self.close(generation)
        generation.found, generation.overwritten = None, overwritten
        generation.moved_at = time.monotonic()
        self.changed.add(generation)

    def verify(self, generation: Generation) -> bool:
        """Whether its file still holds it. If not, it is left homeless."""
        try:
            if generation.is_in(generation.open()):
                self.keep_open(generation)
                return True
            # A gzip file that grew is the same generation, once it has been surveyed again.
            self.lose(generation, overwritten=not generation.packed)
        except Moved:
            self.lose(generation, overwritten=False)
        except OSError as error:
            self.close(generation)
            if (
                generation.found
                and generation.found.size > generation.offset
                and generation.fingerprint.length
            ):
                self.complain(generation.path, error)
            return generation.found is not None
        return False

    def attach(self, files: dict[Inode, Found]) -> list[Found]:
        """Find each generation by its inode. Returns the files that are left over."""
        unknown = dict(files)
        # Those that were at home come first, since an inode may have been reused.
        for generation in sorted(self, key=lambda generation: generation.homeless):
            before, generation.troubled = generation.found, False
            found = unknown.get(generation.inode) or self._where_it_was(generation, files)
            if (
                found is None
                or not self.may_be(generation, found)
                or generation.overwritten
                or (found.inode in files and _has_reused_inode(found, generation))
            ):
                self._miss(generation)
                continue
            if (found.path, generation.missing_since) != (generation.path, None):
                self.changed.add(generation)
            generation.move_to(found)
            if (
                before
                and (before.size, before.changed) == (found.size, found.changed)
                and not generation.stale
            ) or self.verify(generation):
                unknown.pop(found.inode, None)
        return [found for found in unknown.values() if found.size]

    @staticmethod
    def may_be(generation: Generation, found: Found) -> bool:
        """A file that is written anew is a new generation, even if its lines are the same."""
        if generation.overwritten:
            return found.inode != generation.inode or not found.live
        was_deleted = (
            generation.homeless and generation.missing_since is not None and not generation.may_return
        )
        return not (was_deleted and found.live)

    def _where_it_was(self, generation: Generation, files: dict[Inode, Found]) -> Found | None:
        """A file that a link no longer points to is read to its end all the same."""
        if (
            generation.inode in files
            or not self._globs.covers(generation.log)
            or self._globs.excludes(generation.path)
        ):
            return None
        found = Found(generation.path, generation.name, generation.log, "", matched=False, live=False)
        with suppress(OSError):
            found.note(os.stat(generation.path))
        recent = time.time() - found.modified / 1e9 < MOVED_GRACE
        unread = not generation.packed and found.size > generation.offset
        return found if found.inode == generation.inode and (recent or unread) else None

    def _miss(self, generation: Generation) -> None:
        if generation.found:
            generation.found, generation.moved_at = None, time.monotonic()
            generation.stale = generation.body is not None

    def note_missing(self, seen: Container[Inode]) -> None:
        """After a scan has placed all that it could."""
        for generation in self:
            if generation.found is None and generation.missing_since is None:
                generation.missing_since = time.time()
                generation.may_return = (
                    generation.homeless
                    and not generation.overwritten
                    and generation.inode not in seen  # which then holds something else
                    and _out_of_reach(generation)
                )
                self.changed.add(generation)

    def release(self, generation: Generation) -> None:
        """Close a departed generation. One that was moved, not deleted, may come back."""
        with suppress(OSError):
            generation.may_return = generation.open().status().st_nlink > 0
        self.lose(generation, overwritten=False)

    def rename(self, generation: Generation, found: Found) -> None:
        """It was moved to another watched name, and is a log of its own from now on."""
        self.remove(generation)
        generation.name = generation.log = found.name
        self.add(generation)

    def gone_for_good(self) -> list[Generation]:
        missing = [g for g in self if g.homeless and g.missing_since is not None]
        away = sorted((g for g in missing if g.may_return), key=lambda g: -(g.missing_since or 0))
        expired = [
            g for g in away[:MOST_THAT_MAY_RETURN] if time.time() - (g.missing_since or 0) > MAY_RETURN_FOR
        ]
        return [g for g in missing if not g.may_return] + expired + away[MOST_THAT_MAY_RETURN:]


def _has_reused_inode(found: Found, generation: Generation) -> bool:
    """It was created after the generation's last known write. Its content may be the same."""
    return (
        not (generation.body or generation.packed)
        and found.modified != generation.modified
        and logferry.kernels.created_ns(found.path) > generation.modified
    )


def _out_of_reach(generation: Generation) -> bool:
    """Its volume is away or unreadable, or it is still there and the config has stopped naming it."""
    path = generation.path
    while True:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            path = os.path.dirname(path)
        except OSError:
            return True
        else:
            if path == generation.path:
                return (status.st_dev, status.st_ino) == generation.inode
            return status.st_dev != generation.inode[0]
