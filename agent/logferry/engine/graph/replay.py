"""Feeds the dead letters that were marked for replay back to the components that failed on them."""

import itertools
import logging
from collections.abc import Callable

from logferry.engine.commit.step import Step
from logferry.engine.graph.pipeline import Pipeline
from logferry.engine.graph.worker import Work
from logferry.engine.runtime.backpressure import Backpressure
from logferry.state import State, StoredDeadLetter
from logferry_native.events.combine import concat

log = logging.getLogger("logferry")
MAX_BYTES_AT_ONCE = 1 << 20


class Replay:
    def __init__(
        self, state: State, pipeline: Pipeline, backpressure: Backpressure, wake: Callable[[], None]
    ) -> None:
        self._state, self._pipeline, self._backpressure, self._wake = state, pipeline, backpressure, wake
        self._in_flight = False
        self._maybe_more = True

    @property
    def busy(self) -> bool:
        return self._in_flight or self._maybe_more

    def advance(self) -> None:
        if self._state.notice_other_writers():
            self._maybe_more = True
            self._backpressure.recheck()  # `dead-letters purge` may have made room
        while self._maybe_more and not self._in_flight:
            letters = self._state.next_to_replay(MAX_BYTES_AT_ONCE)
            self._maybe_more = bool(letters)
            if stranded := [letter for letter in letters if not self._can_enter(letter)]:
                log.warning(
                    'dead letters of "%s" are kept: they are damaged, or it is not in the config',
                    stranded[0].component,
                )
                self._state.cancel_replay([letter.id for letter in stranded])
            elif letters and not self._submit(letters):
                return

    def _can_enter(self, letter: StoredDeadLetter) -> bool:
        node = self._pipeline.graph.nodes.get(letter.component)
        return bool(node and letter.port in node.inputs and letter.event)

    def _submit(self, letters: list[StoredDeadLetter]) -> bool:
        entry, alike = next(itertools.groupby(letters, key=lambda letter: (letter.component, letter.port)))
        letters = list(alike)
        if not self._pipeline.has_room_after(entry[0], for_replay=True):
            return False
        self._in_flight = True
        # The dead letters are deleted in the same commit that stores their events or records their delivery.
        step = Step(replayed=[letter.id for letter in letters], on_commit=[self._committed])
        self._pipeline.submit(Work(step, {}, entry[0], {entry: concat(letter.event for letter in letters)}))
        return True

    def _committed(self) -> None:
        self._in_flight = False
        self._wake()
