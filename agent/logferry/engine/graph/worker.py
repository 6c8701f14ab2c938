"""The thread that takes batches through one part of the graph, and adds the results to the commit log."""

import functools
import queue
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.api.errors import Fatal
from logferry.config import Output
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.gathering import Gatherer
from logferry.engine.commit.step import DeliveryCallback, Step
from logferry.engine.delivery.dispatch import lanes_of
from logferry.engine.graph.flow import Flow, Replayed
from logferry.engine.graph.stage import Stage
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.failures import blame
from logferry.engine.runtime.threads import Threads
from logferry.state import WriteFailed
from logferry_native.events.batch import Batch

ROOM_CHECK_INTERVAL = 0.05
FINISH_INTERVAL = 0.002
REMOVED_TRANSFORM_DRAINS_WITHIN = 10.0


class Work(NamedTuple):
    step: Step
    emitted: Mapping[Output, Batch]
    enters_at: str = ""
    """The name of the component whose worker it is for."""
    replayed: Replayed | None = None
    on_done: Callable[[], object] = lambda: None


class Worker:
    def __init__(
        self,
        flow: Flow,
        commit_log: CommitLog,
        backpressure: Backpressure,
        sinks_have_room: Callable[[str], bool],
        threads: Threads,
    ) -> None:
        """`sinks_have_room` takes the name of a component, and speaks of the sinks downstream of it."""
        self.flow, self._commit_log, self._backpressure = flow, commit_log, backpressure
        self._sinks_have_room = sinks_have_room
        self.inbox: queue.SimpleQueue[Work | Callable[[], object] | None] = queue.SimpleQueue()
        """A function is called between two steps. None ends the thread."""
        self._next_ticks: dict[Stage, float] = {}
        self._gatherer = Gatherer(commit_log, functools.partial(threads.spawn, "gathering", blamed=False))
        self.input_has_ended = self._is_in_a_step = False
        self._undelivered: list[DeliveryCallback] = []
        """The `on_delivery` of batches that a transform has not got through yet."""
        self.thread = threads.spawn("pipeline", self._run, blamed=False)

    @property
    def busy_place(self) -> str:
        return next((stage.node.place for stage in self.flow.stages if stage.busy_since), "a transform")

    def _run(self) -> None:
        try:
            while True:
                try:
                    work = self.inbox.get(timeout=self._do_what_is_due())
                except queue.Empty:
                    continue
                if not isinstance(work, Work):
                    self._gatherer.flush()
                if work is None:
                    return
                if isinstance(work, Work):
                    self._run_step(work)
                else:
                    work()
                del work  # so that an idle agent does not keep its last batch in memory
        finally:
            self._gatherer.flush()
            self.flow.close()

    def is_working(self, *, once: bool) -> bool:
        """Whether it has anything to do that it can do. Any thread may ask."""
        unfinished = [stage for stage in self.flow.stages if self.input_has_ended and not stage.has_finished]
        left = self._waiting_stages() or unfinished[:1]
        still_trying = [stage for stage in left if not (once and stage.retrying.has_timed_out)]
        if left and not still_trying:
            return False
        # `_is_in_a_step` is read last, since it is set before the rest changes, and cleared after.
        return any(map(self._is_unblocked, still_trying)) or self._is_in_a_step

    def _is_unblocked(self, stage: Stage) -> bool:
        has_room = not self._commit_log.is_blocked and self._sinks_have_room(stage.node.name)
        return has_room or not (stage.waiting.count or stage.transform.has_more_to_finish)

    def use(self, flow: Flow) -> Callable[[], None]:
        """Call it while the worker is paused. Returns the job that completes the change, on its thread."""
        old, self.flow, self.input_has_ended = self.flow, flow, False

        def complete() -> None:
            self._next_ticks = {stage: due for stage, due in self._next_ticks.items() if stage in flow.stages}
            for stage in flow.stages:
                if stage not in self._next_ticks:
                    self._schedule(stage)
            old.close(but=flow.stages)

        return complete

    # Called on its thread, between two steps

    def end_input(self) -> None:
        self.input_has_ended = True

    def drain(self, names: Collection[str]) -> None:
        """Pass on all the events of these transforms, which a reload is removing."""
        deadline = time.monotonic() + REMOVED_TRANSFORM_DRAINS_WITHIN
        for stage in (stage for stage in self.flow.stages if stage.node.name in names):
            while stage.is_due and time.monotonic() < deadline:
                self._run_step(Work(Step(), {}))
            if not stage.waiting.count:
                self._finish(stage)
            while stage.transform.has_more_to_finish and time.monotonic() < deadline:
                with suppress(WriteFailed):  # it may be waiting for a commit
                    self._commit_log.commit_everything()
                self._finish(stage)
            if stage.waiting.count or not stage.has_finished:
                raise Fatal(
                    f"{stage.node.place} still has events to work through; remove it when it has none"
                )

    def _do_what_is_due(self) -> float | None:
        """Returns the seconds until more is due."""
        if not self.input_has_ended:
            # What ticks made would pile up before a transform that is failing.
            self._tick(can_go_on=not any(stage.retrying.failure for stage in self._waiting_stages()))
        waiting, now = self._waiting_stages(), time.monotonic()
        if any(stage.is_due and self._has_room_after(stage) for stage in waiting):
            self._run_step(Work(Step(), {}))
            return 0
        times = [max(stage.retrying.next_at, now + ROOM_CHECK_INTERVAL) for stage in waiting]
        if not self.input_has_ended:
            times += self._next_ticks.values()
        elif not waiting and (
            unfinished := next((each for each in self.flow.stages if not each.has_finished), None)
        ):
            if unfinished.transform.has_more_to_finish and not self._has_room_after(unfinished):
                return ROOM_CHECK_INTERVAL
            if now >= unfinished.retrying.next_at:
                self._finish(unfinished)
            pause = FINISH_INTERVAL if unfinished.transform.has_more_to_finish else 0
            times.append(max(unfinished.retrying.next_at, now + pause))
        return max(0, min(times) - time.monotonic()) if times else None

    def _defer_on_delivery(self, step: Step) -> None:
        """While input waits, each step gets a stand-in. A source's real callbacks follow those in order."""
        callbacks, self._undelivered = [*self._undelivered, *step.on_delivery], []
        if callbacks and self._waiting_stages():
            self._undelivered = callbacks
            callbacks = [
                DeliveryCallback(source, lambda: None) for source in {each.source for each in callbacks}
            ]
        step.on_delivery = callbacks

    def _waiting_stages(self) -> list[Stage]:
        return [stage for stage in self.flow.stages if stage.waiting.count]

    def _has_room_after(self, stage: Stage) -> bool:
        return self._commit_log.has_room() and self._sinks_have_room(stage.node.name)

    def _schedule(self, stage: Stage) -> None:
        self._next_ticks.pop(stage, None)
        if stage.transform.tick_interval:
            self._next_ticks[stage] = max(
                time.monotonic() + stage.transform.tick_interval, stage.retrying.next_at
            )

    def _tick(self, *, can_go_on: bool) -> None:
        for stage, due in list(self._next_ticks.items()):
            if due <= time.monotonic():
                if can_go_on and self._has_room_after(stage):
                    self._produce(stage, stage.transform.tick)
                self._schedule(stage)

    def _finish(self, stage: Stage) -> None:
        self._is_in_a_step = stage.has_finished = True
        self._produce(stage, stage.transform.finish)
        self._is_in_a_step = False

    def _produce(self, stage: Stage, method: Callable[[], object]) -> None:
        step = Step()
        made = self.flow.produce(stage, method, step)
        if made or step.saved or step.dead_letters or step.on_commit:
            self._run_step(Work(step, made))

    def _run_step(self, work: Work) -> None:
        deliveries, flow, step = {}, self.flow, work.step
        self._is_in_a_step = True
        for name, events in flow.run(step, dict(work.emitted), work.replayed or {}).items():
            node = flow.graph.nodes[name]
            assert isinstance(node.component, Sink)
            with blame(node.place):
                deliveries[name] = lanes_of(node.component, events, self._gatherer.batches_given[name])
        step.touches = {*flow.stage_names, *(output.component for output in work.emitted)}
        self._defer_on_delivery(step)
        self._gatherer.add(step, deliveries, may_wait=bool(work.enters_at) and not self.input_has_ended)
        if any(stage.suspicion.is_active and stage.waiting.count for stage in flow.stages):
            self._gatherer.flush()
            with suppress(WriteFailed):  # the commit log reports a failing disk
                self._commit_log.commit_everything()
        self._is_in_a_step = False
        work.on_done()
        if not work.emitted:
            self._backpressure.recheck()
