"""One running transform. It gets its input in calls that are sized by time, and what is left over waits."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import cast

from logferry.api.components import MAIN, Event, Transform
from logferry.api.errors import Fatal, explain
from logferry.config import Node
from logferry.engine.commit.step import Step
from logferry.engine.graph import call_size
from logferry.engine.graph.call_size import CallSize, Suspicion
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.isolation import ByPort, IsolatingCall, checked, runs_in_order
from logferry.engine.graph.retrying import Retrying
from logferry.engine.graph.slicing import Slicer
from logferry.engine.graph.waiting import PREFIX, WaitingInput
from logferry.engine.runtime.failures import close_with_a_warning
from logferry.state import State
from logferry.state.call_marks import Call, CallMark
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat, merge


class Stage:
    def __init__(
        self, node: Node, transform: Transform, context: ComponentContext, read: set[str], state: State | None
    ) -> None:
        """`read` names the output ports that something reads. The others are merged into the main one.

        With no `state`, as in a preview, each batch is one call and nothing can wait.
        """
        self.node, self.transform, self.context, self._is_live = node, transform, context, state is not None
        self._leads_to = {
            output.port: output.port if output.port in read else MAIN for output in node.outputs()
        }
        if transform.drops and "dropped" in self._leads_to:
            self._leads_to["dropped"] = "dropped"
        self.waiting = WaitingInput(node.name, state.saved(PREFIX + node.name) if state else {})
        self._mark = state.call_marks.of(node.place) if state else CallMark.unrecorded()
        self.size, self.suspicion = CallSize(), Suspicion(self._mark.interrupted)
        self.retrying = Retrying(context.log)
        self.slicer: Slicer | None = None
        self._repeats = 0
        """How many of the first waiting events were in a call that raised."""
        self.busy_since: float | None = None
        self.has_finished = False

    @property
    def is_due(self) -> bool:
        return self.waiting.count > 0 and time.monotonic() >= self.retrying.next_at

    @property
    def _call_size(self) -> int:
        return max(self.size.value, self.transform.min_batch)

    def open(self, step: Step) -> None:
        self.transform._attach(self.context)
        self.transform.open(self.context)
        step.absorb(self.context.take_staged())
        if self._is_live and self.transform.stateless:
            self.slicer = Slicer(self.transform, self.context)

    def close(self) -> None:
        if self.slicer:
            self.slicer.close()
        close_with_a_warning(self.transform, self.context.log)

    def run(self, inputs: ByPort, step: Step) -> ByPort:
        for port, events in inputs.items():
            self.context.meter.note_in(port, events)
        results, began = list[ByPort](), time.monotonic()
        self.has_finished = self.has_finished and not inputs
        if inputs and self._takes_whole(inputs):
            call = self._call(inputs, step)
            results += call.results
            self._put_back(call, step)
        else:
            for run in runs_in_order(self.transform, inputs) if inputs else ():
                self.waiting.append(*run)
            while self.is_due and time.monotonic() - began < call_size.CALL_TIME:
                if not self._call_with_waiting(step, results):
                    break
        self._save(step)
        return self._route(results)

    def produce(self, method: Callable[[], object], step: Step) -> ByPort:
        """Call `tick` or `finish`."""
        self.busy_since = time.monotonic()
        try:
            made = method()
            is_a_list = made is None or isinstance(made, list | tuple | Iterator)
            result = checked(self._batch_of(list(cast(Iterable[Event], made or ()))) if is_a_list else made)
            self.context.end_call()
        except Fatal:
            raise
        except BaseException as error:
            self.context.discard_staged()
            if not self._is_live:
                raise Fatal(explain(error)) from error
            self.retrying.note_failure(error)
            self.has_finished = False
            return {}
        finally:
            self.busy_since = None
        if not self.waiting.count:
            self.retrying.note_success()
        if self.transform.has_more_to_finish:
            self.has_finished = False
        step.absorb(self.context.take_staged())
        self._save(step)
        return self._route([result])

    def _batch_of(self, events: list[Event]) -> Batch:
        """The transform has let go of these events, so one with a bad value must not lose the others."""
        with suppress(TypeError, ValueError, OverflowError):
            return Batch(events)
        good = []
        for event in events:
            try:
                Batch([event])
                good.append(event)
            except (TypeError, ValueError, OverflowError) as error:
                self.context.dead_letter(Batch([{"message": ascii(event)}]), explain(error))
        return Batch(good)

    def _takes_whole(self, inputs: ByPort) -> bool:
        if self.waiting.count or self.suspicion.is_active:
            return False
        count = sum(map(len, inputs.values()))
        # Several ports' events are costly to cut in order, so that is done only for a slow transform.
        is_quick = len(inputs) > 1 and count * self.size.seconds_per_event < call_size.CALL_TIME
        return not self._is_live or count <= self._call_size or is_quick

    def _call_with_waiting(self, step: Step, results: list[ByPort]) -> bool:
        """Returns whether another call may follow in this step."""
        is_stored = self.waiting.is_first_stored
        if self.suspicion.is_active and not is_stored:
            return False
        port, events = self.waiting.first(self.suspicion.limit(self._repeats or self._call_size))
        call = self._call({port: events}, step)
        results += call.results
        # What is put back is mostly the end of the call's input, which need not be stored again.
        left = sum(len(rest) for _, rest in call.put_back)
        is_its_end = len(call.put_back) == 1 and call.put_back[0][1].event_ids() == events[-left:].event_ids()
        has_ended_a_run = self.waiting.consume(len(events) - left if is_its_end else len(events))
        self._put_back(call, step, only_the_retry=is_its_end)
        # The positions of a stored run mean nothing beside those of other events.
        return not (left or self.suspicion.is_active or (is_stored and has_ended_a_run))

    def _call(self, inputs: ByPort, step: Step) -> IsolatingCall:
        call = IsolatingCall(self.transform, (self.slicer or self.transform).apply_ports, self.context, step)
        count = sum(map(len, inputs.values()))
        (port, first), *_ = inputs.items()
        event_id = first.event_ids()[0].encode() if count == 1 else b""
        strikes = self.suspicion.strikes_of(event_id) if count == 1 else 0
        began = self.busy_since = time.monotonic()
        if strikes >= call_size.STRIKES:
            self.context.dead_letter(
                first, "the agent hung or died twice while the transform had only this event", port
            )
            step.absorb(self.context.take_staged())
        else:
            self.context.deadline = began + 2 * call_size.CALL_TIME if self._is_live else float("inf")
            self._mark.enter(Call(count, strikes + 1, event_id))
            try:
                call.run(inputs, is_repeat=self._repeats > 0)
            finally:
                self._mark.leave()
        left, now = sum(len(events) for _, events in call.put_back), time.monotonic()
        self.busy_since = None
        self._repeats = max(0, self._repeats - count) + (left if call.has_raised else 0)
        if left < count:
            self.size.note(count - left, now - began)
            self.suspicion.note_call(now, count - left)
            self.retrying.note_success()
        return call

    def _put_back(self, call: IsolatingCall, step: Step, *, only_the_retry: bool = False) -> None:
        for port, events in () if only_the_retry else reversed(call.put_back):
            if self._is_live:
                self.waiting.put_first(port, events)
            else:
                self.context.dead_letter(events, f"it asked for a retry: {call.retry}", port)
                step.absorb(self.context.take_staged())
        if call.retry and self._is_live:
            self.retrying.note_failure(call.retry)

    def _save(self, step: Step) -> None:
        if self._is_live:
            self.waiting.save(step, holds_events=not self.has_finished and self.transform.holds_events)

    def _route(self, results: list[ByPort]) -> ByPort:
        calls: dict[str, list[Batch]] = {}
        for result in results:
            parts: dict[str, list[Batch]] = {}
            for port, events in result.items():
                if port not in self._leads_to:
                    raise Fatal(f"it returned events for the port {port!r}, which it does not declare")
                if events:
                    parts.setdefault(self._leads_to[port], []).append(events)
                    if self._leads_to[port] != port:
                        self.context.meter.note_out(port, events)
            for port, batches in parts.items():
                calls.setdefault(port, []).append(merge(batches))
        outputs = {port: _in_turn(batches) for port, batches in calls.items()}
        for port, events in outputs.items():
            self.context.meter.note_out(port, events)
        return outputs


def _in_turn(batches: list[Batch]) -> Batch:
    """Join the outputs of successive calls. Positions are kept, unless new events begin them anew."""
    pairs = itertools.pairwise(batches)
    is_in_order = all(first[-1:].positions() <= second[:1].positions() for first, second in pairs)
    return merge(batches) if is_in_order else concat(batches)
