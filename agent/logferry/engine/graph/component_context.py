"""The host's side of `logferry.Context`."""

import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from logferry.api.components import MAIN, Source
from logferry.api.context import SupportsClose
from logferry.api.errors import Fatal, Retry, explain
from logferry.config import Config, Node
from logferry.engine.commit.step import Step
from logferry.engine.graph.durable_mapping import DurableMapping
from logferry.engine.graph.map_isolation import MapIsolation
from logferry.engine.runtime.meters import Meter
from logferry.messages.log import ANNOUNCEMENT
from logferry.messages.redaction import redact
from logferry.state import DeadLetter, State
from logferry_native.events.batch import Batch, isolation, map_until
from logferry_native.events.combine import concat

_NO_EVENTS = Batch()
# The rows of `context.state` are saved beside the component's other values, so that a rename moves both.
_STATE_PREFIX = "\x1f"


def reason_for(error: BaseException, describe: Callable[[BaseException], str] = explain) -> str:
    # Stopping for want of memory would not help: the next start would read the same events.
    return "it ran out of memory" if isinstance(error, MemoryError) else describe(error)


class ComponentContext:
    clock: Callable[[], float] = staticmethod(time.time)
    """A test may replace it, on the class or on one context."""

    def __init__(
        self,
        node: Node,
        config: Config,
        state: State | None,
        meter: Meter,
        *,
        in_flow: bool = False,
        once: bool = True,
    ) -> None:
        """`state` is None in a preview. `in_flow` means a transform's, which may make dead letters."""
        self.name, self.config_dir, self.state_dir = node.name, config.folder, config.state_dir
        self.log = logging.getLogger(f"logferry.{node.place}")
        self._kind, self._state = node.kind, state
        self._in_flow, self.previewing = in_flow, state is None
        self._staged = Step()
        self._mapping: DurableMapping | None = None
        self._after_event: list[Callable[[], object]] = []
        """Empty until `state` is first used, which may be in the middle of a batch."""
        self._has_evicted = False
        self._old_name = node.component.renamed_from if isinstance(node.component, Source) else None
        self._first_save: int | None = None
        self._first_save_is_recorded = False
        self.state_lost_since: int | None = None
        if state:
            names = list(filter(None, [self._old_name, self.name]))
            self._first_save = min(filter(None, map(state.first_saves.time_of, names)), default=None)
            if self._first_save and not any(map(state.has_saved, names)):
                self.state_lost_since = self._first_save
        self.once, self.meter = once, meter
        self.handover: dict[str, SupportsClose] = {}
        self.spare_disk_space: Callable[[], int] = lambda: 0
        self.deadline = math.inf
        self._put_back: tuple[Batch, Retry | None] = _NO_EVENTS, None
        self._dead_events: list[Batch] = []
        self.pauses_inputs = False
        self.on_pause: Callable[[], object] = lambda: None
        self.on_announce: Callable[[str], object] = lambda message: None

    def now(self) -> float:
        return self.clock()

    def announce(self, message: str) -> None:
        if not self.previewing:
            self.log.info(message, extra=ANNOUNCEMENT)
            self.on_announce(message)

    def count(self, what: str, number: int = 1) -> None:
        if number:
            self.meter.counts[what] += number

    @property
    def state(self) -> DurableMapping:
        if self._mapping is None:
            if self._kind == "sink":
                raise Fatal("only sources and transforms have state")
            rows = {int(key[1:]): row for key, row in self._saved().items() if key.startswith(_STATE_PREFIX)}
            self._mapping = DurableMapping(rows, self.now, self._note_evicted)
            self._after_event.append(self._mapping.end_event)
        return self._mapping

    def _note_evicted(self, count: int) -> None:
        self.count("evicted from state", count)
        if not self._has_evicted:
            self._has_evicted = True
            self.log.warning(
                "its state is full at %d keys, so the oldest are evicted; raise state.max_keys or set a ttl",
                self.state.max_keys,
            )

    def load(self) -> dict[str, Any]:
        return {key: value for key, value in self._saved().items() if not key.startswith(_STATE_PREFIX)}

    def _saved(self) -> dict[str, Any]:
        if not self._state:
            return {}
        inherited = self._state.saved(self._old_name) if self._old_name else {}
        return inherited or self._state.saved(self.name)

    def save(self, key: str, value: Any) -> None:
        if self._kind == "sink":
            raise Fatal("only sources and transforms save state")
        if not isinstance(key, str):
            raise TypeError(f"a saved value's key is a str, not {type(key).__name__}")
        key.encode()  # a key that cannot be stored must fail here, not in a commit
        if key.startswith(_STATE_PREFIX):
            raise ValueError(f"a saved value's key cannot start with {_STATE_PREFIX!r}")
        self._stage(key, value)
        if value is not None:
            self._record_first_save()

    def on_commit(self, callback: Callable[[], object]) -> None:
        if self._kind != "transform":
            raise Fatal("only transforms call on_commit(); a source passes its callback to emit()")
        self._staged.on_commit.append(callback)

    def _stage(self, key: str, value: Any) -> None:
        self._staged.save(self.name, key, value)

    def dead_letter(self, events: Batch, reason: str, port: str = MAIN) -> None:
        if not self._in_flow:
            raise Fatal("only transforms call dead_letter(); a sink raises Reject")
        if events:
            if not self.previewing:
                self.log.warning("an event went to the dead letters: %s", redact(reason)[:200])
            self._staged.dead_letters += DeadLetter.for_each(events, self.name, port, reason)
            self._dead_events.append(events)

    def map_events(
        self,
        batch: Batch,
        function: Callable[[dict[str, Any]], object],
        describe: Callable[[BaseException], str] = explain,
        *,
        until_deadline: bool = True,
    ) -> Batch:
        retry = None

        def on_error(index: int, error: BaseException) -> bool:
            nonlocal retry
            if isinstance(error, Fatal):
                raise error
            if isinstance(error, Retry):
                retry = error
                self._undo_event()
            else:
                self._set_aside(batch[index : index + 1], error, MAIN, describe)
            return retry is not None

        self._end_event()
        deadline = self.deadline if until_deadline else math.inf
        token = isolation.set(None)  # a `Batch.map` inside the function fails the function's event
        try:
            result, done = map_until(batch, function, on_error, self._after_event, deadline)
        finally:
            isolation.reset(token)
        if done < len(batch):
            self.put_back(batch[done:], retry)
        return result

    @contextmanager
    def calling_with(self, inputs: Mapping[str, Batch]) -> Iterator[None]:
        """Surrounds a transform's call."""
        token = isolation.set(MapIsolation(inputs, self._end_event, self._set_aside))
        try:
            yield
        finally:
            isolation.reset(token)
        self.end_call()

    def end_call(self) -> None:
        """Raises if a value of `state` was changed in place to something that cannot be stored."""
        self._end_event()

    def _end_event(self) -> None:
        if self._mapping is not None:
            self._mapping.end_event()

    def _undo_event(self) -> None:
        if self._mapping is not None:
            self._mapping.undo_event()

    def _set_aside(
        self,
        events: Batch,
        error: BaseException,
        port: str,
        describe: Callable[[BaseException], str] = explain,
    ) -> None:
        self._undo_event()
        self.dead_letter(events, reason_for(error, describe), port)

    def put_back(self, events: Batch, retry: Retry | None = None) -> None:
        self._put_back = concat([self._put_back[0], events]), retry or self._put_back[1]

    def take_put_back(self) -> tuple[Batch, Retry | None]:
        put_back, self._put_back = self._put_back, (_NO_EVENTS, None)
        return put_back

    def staged_dead_events(self) -> list[Batch]:
        return self._dead_events.copy()

    def pause_inputs(self, paused: bool) -> None:
        self.pauses_inputs = paused
        self.on_pause()

    def stage_rename(self) -> bool:
        """Stage the move of what was saved under `renamed_from`. False if there is nothing to do."""
        if not (self._state and self._old_name):
            return False
        if self._state.has_saved(self._old_name):
            # What `open` has saved is newer, so it wins.
            self._staged.saved = self._state.move_of(self._old_name, self.name) | self._staged.saved
        elif self._state.first_saves.time_of(self._old_name) is None:
            return False
        self._record_first_save()
        self._staged.on_commit.append(functools.partial(self._state.first_saves.forget, self._old_name))
        return True

    def _record_first_save(self) -> None:
        if self._state and not self._first_save_is_recorded:
            self._first_save_is_recorded = True
            self._state.first_saves.record(self.name, self._first_save or time.time_ns())

    @property
    def has_staged(self) -> bool:
        return bool(self._staged.saved) or self._mapping is not None

    def take_staged(self) -> Step:
        """The saved values and dead letters since the last call."""
        if self._mapping is not None:
            for number, row in self._mapping.take_changes().items():
                self._stage(f"{_STATE_PREFIX}{number}", row)
        staged, self._staged, self._dead_events = self._staged, Step(), []
        return staged

    def discard_staged(self) -> None:
        """Undo what a call that failed had saved."""
        if self._mapping is not None:
            self._mapping.undo_call()
        self._staged, self._dead_events = Step(), []
        self.take_put_back()
