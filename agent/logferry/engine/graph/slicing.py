"""Under a backlog, runs one call of a stateless transform as slices on several cores.

A slice can only return events and count. If one does anything else, such as raise, warn or make a dead
letter, all are discarded, and the transform itself gets the whole call. So failures have only one path.
"""

import copy
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from logferry.api.components import MAIN, Transform
from logferry.api.context import Context
from logferry.api.cores import cores
from logferry.api.errors import explain
from logferry.engine.graph.slice_policy import SlicePolicy
from logferry.engine.runtime.failures import close_with_a_warning
from logferry_native.events.batch import Batch, isolation, map_until
from logferry_native.events.combine import cut, keeps_order, merge

_SHARED_WITH_COPIES = {"name", "config_dir", "state_dir", "previewing", "once", "deadline", "now"}


class NeedsWholeCall(Exception):
    """A slice did something that only the transform itself may do."""


class SliceContext:
    """The context of a copy of the transform. It keeps counts for the caller, and refuses all else."""

    def __init__(self, context: Context) -> None:
        self._context, self.counts, self.needs_whole_call = context, Counter[str](), False
        self.log = logging.Logger(context.log.name, context.log.getEffectiveLevel())
        self.log.addFilter(self._drop_record)

    def count(self, what: str, number: int = 1) -> None:
        self.counts[what] += number

    def announce(self, message: str) -> None:
        self.needs_whole_call = True

    def _drop_record(self, record: logging.LogRecord) -> bool:
        self.needs_whole_call = True
        return False

    def dead_letter(self, events: Batch, reason: str, port: str = MAIN) -> None:
        self.needs_whole_call |= bool(events)

    def map_events(
        self,
        batch: Batch,
        function: Callable[[dict[str, Any]], object],
        describe: Callable[[BaseException], str] = explain,
        *,
        until_deadline: bool = True,
    ) -> Batch:
        """Stops at the first error, or at the deadline."""
        deadline = self._context.deadline if until_deadline else math.inf
        result, done = map_until(batch, function, lambda index, error: True, [], deadline)
        self.needs_whole_call |= done < len(batch)
        return result

    def on_success(self) -> None:
        """This and `on_error` take the place of the call's `MapIsolation`."""

    def on_error(self, batch: Batch, index: int, error: BaseException) -> None:
        self.needs_whole_call = True

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED_WITH_COPIES:
            return getattr(self._context, name)
        self.needs_whole_call = True
        raise NeedsWholeCall(f"it is stateless, yet uses context.{name}")


class SliceResult(NamedTuple):
    outputs: Mapping[str, Batch]
    counts: Counter[str]
    cpu_seconds: float


class Slicer:
    """Only the stage's worker calls it. Any thread may read `has_backlog`."""

    def __init__(self, transform: Transform, context: Context) -> None:
        self._transform, self._context = transform, context
        self._policy, self._can_copy = SlicePolicy(time.monotonic()), True
        self._copies: deque[tuple[Transform, SliceContext]] = deque()
        """A slice takes one out while it runs."""
        self.has_backlog = False
        """Whether, at the last call, it had work for several cores and the process could use them."""

    def apply_ports(self, inputs: Mapping[str, Batch]) -> Batch | Mapping[str, Batch]:
        """Has the result and the effects of the transform's own `apply_ports`."""
        count = sum(map(len, inputs.values()))
        wanted = self._policy.slices_for(count, time.monotonic())
        threads = min(cores.count(), wanted) if wanted > 1 and inputs.keys() == {MAIN} else 1
        self.has_backlog = threads > 1
        if self.has_backlog and self._policy.may_try() and self._open_copies(threads):
            outputs = self._in_slices(inputs[MAIN], wanted // threads * threads, threads)
            if outputs is not None:
                return outputs
        began = time.thread_time()
        result = self._transform.apply_ports(inputs)
        self._policy.note_whole(count, time.thread_time() - began)
        return result

    def close(self) -> None:
        while self._copies:
            close_with_a_warning(self._copies.pop()[0], self._context.log)

    def _in_slices(self, events: Batch, count: int, threads: int) -> dict[str, Batch] | None:
        began = time.monotonic()
        try:
            slices = cores.map(self._apply, cut(events, count), threads)
            ports = dict.fromkeys(port for each in slices for port in each.outputs)
            outputs = {
                port: merge(each.outputs[port] for each in slices if port in each.outputs) for port in ports
            }
        except BaseException:  # if it is the transform's, the whole call raises it again
            self._policy.note_no_gain()
            return None
        cpu_seconds = sum(each.cpu_seconds for each in slices)
        self._policy.note_sliced(len(events), cpu_seconds, time.monotonic() - began)
        for each in slices:
            for what, number in each.counts.items():
                self._context.count(what, number)
        return outputs

    def _open_copies(self, count: int) -> bool:
        while self._can_copy and len(self._copies) < count:
            try:
                transform, context = copy.copy(self._transform), SliceContext(self._context)
                transform._attach(cast(Context, context))
                transform.open(cast(Context, context))
                self._copies.append((transform, context))
            except BaseException as error:
                self._can_copy = False
                self._context.log.warning("it stays on one core, as a copy did not open: %s", explain(error))
        return self._can_copy

    def _apply(self, events: Batch) -> SliceResult:
        """Any thread may call it."""
        transform, context = self._copies.pop()
        token = isolation.set(cast(Any, context))
        try:
            context.counts, context.needs_whole_call, began = Counter(), False, time.thread_time()
            result = transform.apply_ports({MAIN: events})
            outputs = {MAIN: result} if isinstance(result, Batch) else dict(result.items())
            if context.needs_whole_call or not all(keeps_order(each, events) for each in outputs.values()):
                raise NeedsWholeCall
            return SliceResult(outputs, context.counts, time.thread_time() - began)
        finally:
            isolation.reset(token)
            self._copies.append((transform, context))
