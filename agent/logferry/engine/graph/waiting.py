"""The input that a transform has yet to work through. What outlasts a step is stored with that step."""

from collections import deque
from typing import Any

import msgspec

from logferry.engine.commit.step import Step
from logferry.state import State
from logferry_native.encode.spool import pack, unpack
from logferry_native.events.batch import Batch

# The host's own values for a transform are saved under this prefix and its name, which can have no colon.
PREFIX = "input:"
HOLDS_EVENTS = "holds events"


class Run(msgspec.Struct):
    """Events that came by one port."""

    number: int
    port: str
    events: Batch
    done: int = 0
    stored_done: int | None = None
    """The value of `done` that was last saved, or None if the events have not been."""


class WaitingInput:
    def __init__(self, name: str, saved: dict[str, Any]) -> None:
        self._component = PREFIX + name
        numbers = sorted(int(key[4:]) for key in saved if key.startswith("run:"))
        self._runs: deque[Run] = deque()
        for number in numbers:
            (port, blob), done = saved[f"run:{number}"], saved.get(f"done:{number}", 0)
            self._runs.append(Run(number, port, unpack(blob), done, done))
        self._finished: list[Run] = []
        self._holds_events = bool(saved.get(HOLDS_EVENTS))
        self.count = sum(len(run.events) - run.done for run in self._runs)

    @property
    def is_first_stored(self) -> bool:
        return bool(self._runs) and self._runs[0].stored_done is not None

    def append(self, port: str, events: Batch) -> None:
        self._runs.append(Run(self._runs[-1].number + 1 if self._runs else 0, port, events))
        self.count += len(events)

    def first(self, count: int) -> tuple[str, Batch]:
        run = self._runs[0]
        return run.port, run.events[run.done : run.done + count]

    def consume(self, count: int) -> bool:
        """Returns whether that ended a run."""
        run = self._runs[0]
        run.done, self.count = run.done + count, self.count - count
        if run.done < len(run.events):
            return False
        self._finished.append(self._runs.popleft())
        return True

    def put_first(self, port: str, events: Batch) -> None:
        self._runs.appendleft(Run(self._runs[0].number - 1 if self._runs else 0, port, events))
        self.count += len(events)

    def save(self, step: Step, *, holds_events: bool) -> None:
        while self._finished:
            if (run := self._finished.pop()).stored_done is not None:
                step.save(self._component, f"run:{run.number}", None)
                step.save(self._component, f"done:{run.number}", None)
        for run in self._runs:
            if run.stored_done is None:
                run.events, run.done, run.stored_done = run.events[run.done :], 0, 0
                step.save(self._component, f"run:{run.number}", [run.port, pack(run.events)])
            elif run.done != run.stored_done:
                run.stored_done = run.done
                step.save(self._component, f"done:{run.number}", run.done)
        if holds_events != self._holds_events:
            self._holds_events = holds_events
            step.save(self._component, HOLDS_EVENTS, holds_events or None)


def transforms_with_events(state: State) -> list[str]:
    """The names of those that have input waiting in the state, or hold events in what they saved."""
    names = [each.removeprefix(PREFIX) for each in state.components_at_start if each.startswith(PREFIX)]
    return [
        name for name in names if state.saved(PREFIX + name).keys() - {HOLDS_EVENTS} or state.has_saved(name)
    ]
