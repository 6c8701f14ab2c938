"""Which generations wait for an older one.

A log's own unread generations are simply read oldest first. This covers the elders that such a choice cannot
see: one whose file is being looked for, and one that counts as a log of its own, as app.log.1 does while
there is no app.log.
"""

import heapq
from collections.abc import Iterable
from itertools import pairwise

from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.names import age_by_name, family_of


class Succession:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._unfinished = set(catalog)  # the saved state does not say which were read to their end
        self._heirs: dict[Generation, Generation] = {}
        self._searched: set[str] = set()
        self.waiting: set[Generation] = set()

    def line_up(self, unidentified: Iterable[str]) -> None:
        """After a scan, which could not yet tell all the files of the `unidentified` logs."""
        self._searched = set(map(family_of, unidentified))
        self._unfinished = {
            g
            for g in self._catalog
            if g.unread or (g.homeless and not g.may_return and g in self._unfinished)
        }
        families: dict[str, dict[str, list[Generation]]] = {}
        for generation in sorted(self._unfinished, key=Generation.age_order):
            family = family_of(generation.log)
            if (generation.unread and not generation.troubled) or family in self._searched:
                families.setdefault(family, {}).setdefault(generation.log, []).append(generation)
        self._heirs = {}
        for logs in families.values():
            self._heirs.update(pairwise(heapq.merge(*logs.values(), key=_age_among_logs)))
        self.waiting = set(self._heirs.values())

    def after_turn(self, generation: Generation) -> Generation | None:
        """Returns the one that need not wait for it any longer."""
        if generation.homeless and (
            generation.missing_since is None or family_of(generation.log) in self._searched
        ):
            return None  # a scan is on its way, and may find the rest of it
        if not generation.unread:
            self._unfinished.discard(generation)
        elif not (generation.troubled or _is_still_written(generation)):
            return None
        if heir := self._heirs.pop(generation, None):
            self.waiting.remove(heir)
        return heir


def _age_among_logs(generation: Generation) -> tuple[object, ...]:
    is_current = generation.live and generation.name == family_of(generation.log)
    return is_current, generation.modified, age_by_name(generation.path)


def _is_still_written(generation: Generation) -> bool:
    """Names such as app.log.1042 may be those of processes that write side by side."""
    return generation.found is not None and generation.modified > generation.found.modified
