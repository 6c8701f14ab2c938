"""The main thread of a run: starts the other threads, supervises them, and shuts down with nothing lost."""

import gc
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import NamedTuple

from logferry.api.errors import Fatal
from logferry.config import Config
from logferry.engine.delivery.lane import Lane
from logferry.engine.graph import retrying
from logferry.engine.graph.replay import Replay
from logferry.engine.runtime.threads import Interrupted, Threads, join
from logferry.engine.topology import CALLBACKS_END_WITHIN, Topology
from logferry.state import State, WriteFailed
from logferry_native.core.deadline import name_busy_transforms_from
from logferry_native.core.memory import release_freed_memory

log = logging.getLogger("logferry")

WATCH_INTERVAL = 1.0
DRAIN_INTERVAL = 0.01
STUCK_AFTER = 300.0
FREE_MEMORY_INTERVAL = 20.0
# Seconds from the start of a stop. systemd and Kubernetes allow at least 30.
SOURCES_STOP_BY = 4.0
PIPELINE_STOPS_BY = 8.0
SENDERS_STOP_BY = 22.0
HANDOVER_CLOSES_BY = 25.0
# Seconds for which a stop lets healthy sinks deliver, before it spools the rest.
DRAIN_FOR = 2.0


class Outcome(NamedTuple):
    ok: bool
    dead_letters: int


class Agent:
    topology: Topology
    """Set by `run`."""

    def __init__(self, config: Config, *, once: bool = False, with_sources: bool = True) -> None:
        self.first_config, self.once, self._with_sources = config, once, with_sources
        self._threads = Threads()
        self._tasks: deque[Callable[[], object]] = deque()
        self._watched_at = self._freed_at = time.monotonic()
        self._may_have_garbage = False

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._threads.stop_asked = True
        self._threads.wake()

    def call_soon(self, task: Callable[[], object]) -> None:
        """Run a task on the main thread, as `topology.switch` needs. Safe in a signal handler."""
        self._tasks.append(task)
        self._threads.wake()

    @property
    def is_stuck(self) -> bool:
        """A transform or the disk has hung for minutes. A sink that is down does not count."""
        stages = self.topology.pipeline.stages.values()
        oldest = min([self._watched_at, *filter(None, (stage.busy_since for stage in stages))])
        return time.monotonic() - oldest > STUCK_AFTER

    def run(self, service: AbstractContextManager[object] | None = None) -> Outcome:
        """Until it is stopped or its sources have ended. Raises Fatal if it cannot use its state.

        `service` is entered once the components have started, and left before they are stopped.
        """
        threads = self._threads
        with closing(State(self.first_config.state_dir)) as state:
            topology = self.topology = Topology(
                self.first_config, state, threads, once=self.once, with_sources=self._with_sources
            )
            self._commit_log = topology.commit_log
            self._replay = Replay(state, topology.pipeline, topology.backpressure, threads.wake)
            log.addHandler(topology.meters)
            self._commit_thread = threads.spawn("state", topology.commit_log.run, blamed=False)
            name_busy_transforms_from(state.call_marks.memory)
            try:
                with suppress(Interrupted):
                    topology.start()
                    self._watched_at = time.monotonic()
                    with service or nullcontext():
                        topology.finish_start(succeeded=True)
                        self._watch()
            except Fatal as error:
                threads.fail(error)
            finally:
                self._shut_down()
                log.removeHandler(topology.meters)
            return Outcome(not threads.failed, self._commit_log.dead_letter_counts().total())

    def _watch(self) -> None:
        steps_seen, moved_at = 0, time.monotonic()
        while not self._threads.stop_asked:
            if self._tasks:
                self._tasks.popleft()()
                self._may_have_garbage = True
                continue
            with suppress(WriteFailed):  # the commit log reports a failing disk
                self._replay.advance()
                self.topology.state.probe_after_failure()
            self._commit_log.make_room_if_due()
            self._warn_of_full_stores()
            reading = [
                name for name, (_, thread) in self.topology.sources.items() if thread in self._threads.running
            ]
            if not reading and not self._replay.busy:
                if self._drain():
                    return
                continue
            stuck = self.once and self._is_stuck(reading)
            if not stuck or self._commit_log.steps_with_events != steps_seen:
                steps_seen, moved_at = self._commit_log.steps_with_events, time.monotonic()
            elif time.monotonic() - moved_at > 2 * WATCH_INTERVAL:
                self._give_up("the input could not all be read")
                return
            self._sleep(WATCH_INTERVAL)
            self._free_memory()

    def _is_stuck(self, sources: list[str]) -> bool:
        """Whether none of these sources can go on, and nothing is under way that would let one."""
        has_room = self.topology.pipeline.has_room_after
        if any(map(has_room, sources)) or self._is_making_progress():
            return False
        with suppress(WriteFailed):  # delivered events make room only once committed, however slow the disk
            self._commit_log.commit_everything()
        return not any(map(has_room, sources))

    def _free_memory(self) -> None:
        # Components that a reload replaced are in reference cycles. The collector cannot see that they may
        # hold large native tables, so it might not run for a long time.
        if self._may_have_garbage:
            gc.collect()
        if self._may_have_garbage or time.monotonic() - self._freed_at > FREE_MEMORY_INTERVAL:
            release_freed_memory()
            self._may_have_garbage, self._freed_at = False, time.monotonic()

    def _drain(self) -> bool:
        """Once all input is read, wait for its delivery. Returns False if a task interrupts the wait."""
        pipeline = self.topology.pipeline
        if self._with_sources:
            pipeline.end_input()
        pipeline.wait_for_submitted()
        interval = DRAIN_INTERVAL
        while not self._threads.stop_asked and self._is_making_progress():
            if self._tasks:
                return False
            if not pipeline.is_working(once=self.once):
                for queue in self._commit_log.queues.values():
                    queue.flush()
            self._sleep(interval)
            interval = min(interval * 1.1, WATCH_INTERVAL)
        is_unfinished = any(
            stage.waiting.count or stage.retrying.failure or stage.transform.has_more_to_finish
            for stage in pipeline.stages.values()
        )
        if not self._threads.stop_asked and (
            is_unfinished or any(lane.undelivered for lane in self._commit_log.lanes())
        ):
            self._give_up("not all events were delivered")
        return True

    def _is_making_progress(self) -> bool:
        is_working = self.topology.pipeline.is_working(once=self.once)
        return is_working or any(map(self._is_sending, self._commit_log.lanes()))

    def _is_sending(self, lane: Lane) -> bool:
        since = lane.failing_since
        timed_out = self.once and since is not None and time.monotonic() - since > retrying.ONCE_TIMEOUT
        return lane.undelivered > 0 and not timed_out

    def _give_up(self, what: str) -> None:
        kept = [
            f"{count} for sinks.{sink}"
            for sink, queue in self._commit_log.queues.items()
            if (count := queue.undelivered)
        ]
        kept += [
            f"{stage.waiting.count} for {stage.node.place}"
            for stage in self.topology.pipeline.stages.values()
            if stage.waiting.count
        ]
        details = f" (kept: {', '.join(kept)})" if kept else ""
        self._threads.fail(Fatal(f"{what}; the next run sends what was read{details}"))

    def _warn_of_full_stores(self) -> None:
        for sink, queue in self._commit_log.queues.items():
            is_failing = any(lane.failing_since for lane in queue.lanes())
            if (
                is_failing
                and queue.room.is_spool_full
                and not (queue.limits.drops_when_full or queue.room.takes_more())
            ):
                log.warning("sinks.%s: the spool is full, so reading waits; raise spool_size to go on", sink)
        if self._commit_log.dead_letters_full:
            log.warning(
                "the dead letters are full, so reading waits; replay or purge them with "
                "`logferry dead-letters`, or raise dead_letters_size"
            )

    def _sleep(self, seconds: float) -> None:
        self._threads.sleep(seconds)
        self._watched_at = time.monotonic()

    def _shut_down(self) -> None:
        began, topology = time.monotonic(), self.topology
        topology.finish_start(succeeded=False)
        for runner, _ in topology.sources.values():
            runner.stop()
        join([thread for _, thread in topology.sources.values()], began + SOURCES_STOP_BY)
        topology.close_handover()
        topology.pipeline.finish(began + PIPELINE_STOPS_BY)
        drained_by = time.monotonic() + DRAIN_FOR
        while time.monotonic() < drained_by and any(
            lane.undelivered and not lane.is_behind for lane in self._commit_log.lanes()
        ):
            time.sleep(DRAIN_INTERVAL)
        for scheduler in topology.schedulers.values():
            scheduler.halt()
        self._commit_log.close()
        self._commit_thread.join()
        try:
            # Commit before waiting for the requests in flight too, in case a kill cuts that wait short.
            with suppress(WriteFailed):
                self._commit_log.commit_everything()
            join(topology.sink_threads, began + SENDERS_STOP_BY)
            self._commit_log.commit_everything()
        except Fatal as error:
            self._threads.fail(Fatal(f"{error}; what was not saved is read again at the next start"))
        topology.await_callbacks(min(time.monotonic() + CALLBACKS_END_WITHIN, began + HANDOVER_CLOSES_BY))
        topology.close_handover()  # a source that was slow to stop may have left more
        join(topology.closing_threads, began + HANDOVER_CLOSES_BY)
