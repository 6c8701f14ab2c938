"""The host's side of `logferry.Context`."""

import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import msgspec

from logferry.api.components import MAIN, Source
from logferry.api.context import SupportsClose
from logferry.api.errors import Fatal, Retry
from logferry.config import Config, Node
from logferry.engine.commit.step import Step
from logferry.engine.runtime.meters import Meter
from logferry.messages.log import ANNOUNCEMENT
from logferry.messages.redaction import redact
from logferry.state import DeadLetter, State
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat

_NO_EVENTS = Batch()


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
        """`state` is None in a preview. `in_flow` means that it is used on the pipeline's thread."""
        self.name, self.config_dir, self.state_dir = node.name, config.folder, config.state_dir
        self.log = logging.getLogger(f"logferry.{node.place}")
        self._kind, self._state = node.kind, state
        self._in_flow, self.previewing = in_flow, state is None
        self._staged = Step()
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

    def load(self) -> dict[str, Any]:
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
        encoded = self._staged.saved[self.name, key] = (
            None if value is None else msgspec.msgpack.encode(value)
        )
        self._staged.saved_size += len(encoded or b"")
        if value is not None:
            self._record_first_save()

    def dead_letter(self, events: Batch, reason: str, port: str = MAIN) -> None:
        if not self._in_flow:
            raise Fatal("only transforms call dead_letter(); a sink raises Reject")
        if events:
            if not self.previewing:
                self.log.warning("an event went to the dead letters: %s", redact(reason)[:200])
            self._staged.dead_letters += DeadLetter.for_each(events, self.name, port, reason)
            self._dead_events.append(events)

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

    def take_staged(self) -> Step:
        """The saved values and dead letters since the last call."""
        staged, self._staged, self._dead_events = self._staged, Step(), []
        return staged

    def discard_staged(self) -> None:
        """Undo what a call that failed had saved."""
        self.take_staged()
        self.take_put_back()
