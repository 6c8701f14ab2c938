"""One call of a sink: finds where each event goes, and turns whatever happens into verdicts."""

import copy
import time
from collections.abc import Mapping

import xxhash

from logferry.api.components import Sink, verdict_of
from logferry.api.context import Context
from logferry.api.errors import Fatal, NotFound, Reject, Retry
from logferry.api.options import changing_secrets
from logferry.api.routing import Destination
from logferry.config import Node
from logferry.config.planning import renewed
from logferry.engine.delivery.sink_queue import SHARED_LANE, Lanes, Route
from logferry.engine.runtime.failures import close_with_a_warning
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge, number_turns, turns
from logferry_native.events.compact import compact

MISSING_FOR_GOOD_AFTER = 600.0
MOST_MISSING = 10_000

Verdicts = Mapping[int, Retry | Reject]
Answer = Retry | Reject | Verdicts


def has_lanes(sink: Sink) -> bool:
    return sink.is_routed or sink.requests_in_flight > 1


def lanes_of(sink: Sink, events: Batch, turn: int) -> Lanes:
    """A lane only keeps order. Spooled events are routed again when they are sent, by the config of that day.

    `turn` counts the sink's batches, which go round its `requests_in_flight` lanes for each destination.
    """
    if not has_lanes(sink):
        return {SHARED_LANE: (events, None)}
    seed = turn % sink.requests_in_flight
    routed: dict[int, dict[Destination, Batch]] = {}
    for destination, part in sink.route(events).items():
        key = xxhash.xxh3_64_intdigest(destination.address.encode(errors="surrogatepass"), seed) >> 1 | 1
        routed.setdefault(key, {})[destination] = part
    return {
        key: (
            # A copy, so that one slow destination does not keep the whole batch in memory.
            events if len(routed) == 1 else compact(merge(parts.values())),
            Route(sink, *parts) if len(parts) == 1 else None,
        )
        for key, parts in routed.items()
    }


class MissingDestinations:
    """Which of a sink's destinations answer that they do not exist, while others work."""

    def __init__(self) -> None:
        self._missing_since: dict[str, float] = {}
        self._last_success = 0.0

    def found(self, address: str) -> None:
        self._missing_since.pop(address, None)
        self._last_success = time.monotonic()

    def is_missing_for_good(self, address: str) -> bool:
        if len(self._missing_since) > MOST_MISSING:
            self._missing_since.clear()
        since = self._missing_since.setdefault(address, time.monotonic())
        return time.monotonic() - since >= MISSING_FOR_GOOD_AFTER and self._last_success > since


class Dispatcher:
    """For one thread, with a copy of the sink that is its own."""

    def __init__(self, node: Node, context: Context, whereabouts: MissingDestinations) -> None:
        assert isinstance(node.component, Sink)
        self._node, self._planned = node, node.component
        self._sink, self._context, self._whereabouts = copy.copy(node.component), context, whereabouts
        self._secrets = changing_secrets(node.component)
        self._revealed = node.revealed
        self._is_open = self._was_refused = False

    def open(self) -> Retry | Reject | None:
        try:
            if not self._is_open:
                self._sink.open(self._context)
            self._is_open = True
        except (Retry, OSError) as error:
            return verdict_of(error)
        return None

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            close_with_a_warning(self._sink, self._context.log)

    def __call__(self, events: Batch, route: Route | None) -> Answer:
        if self._was_refused:
            self._planned.reread_secrets()
        answer = self._follow_secrets() or self._call(events, route)
        self._was_refused = bool(answer)
        return answer

    def _follow_secrets(self) -> Retry | None:
        """A sink may have used a secret in `plan` or `open`, so a changed one takes a new sink."""
        revealed = [secret.reveal() for secret in self._secrets]
        if revealed == self._revealed:
            return None
        try:
            sink = renewed(self._node)
        except Fatal as error:
            return Retry(f"a secret's file has changed, and now {error}")
        assert isinstance(sink, Sink)
        self.close()
        self._sink, self._revealed = sink, revealed
        return None

    def _call(self, events: Batch, route: Route | None) -> Answer:
        if outage := self.open():
            return outage
        if route and route.sink is self._planned and self._revealed is self._node.revealed:
            return self._send(route.destination, events)
        routed = self._sink.route(number_turns(events) if self._sink.is_routed else events)
        if len(routed) == 1:
            return self._send(*next(iter(routed.items())))
        verdicts: dict[int, Retry | Reject] = {}
        for destination, part in routed.items():
            verdicts |= self._send_among_others(destination, part)
        return verdicts

    def _send_among_others(self, destination: Destination, events: Batch) -> dict[int, Retry | Reject]:
        answer, indexes = self._send(destination, events), turns(events)
        if isinstance(answer, Reject) and not answer.certain and len(events) > 1:
            half = len(events) // 2
            first = self._send_among_others(destination, events[:half])
            outage = next((verdict for verdict in first.values() if isinstance(verdict, Retry)), None)
            rest = (
                dict.fromkeys(indexes[half:], outage)
                if outage
                else self._send_among_others(destination, events[half:])
            )
            return first | rest
        if isinstance(answer, Retry | Reject):
            return dict.fromkeys(indexes, answer)
        return {indexes[index]: verdict for index, verdict in answer.items()}

    def _send(self, destination: Destination, events: Batch) -> Answer:
        if destination.problem:
            return Reject(destination.problem, certain=True)
        try:
            verdicts = self._sink.send_to(destination.address, events)
        except Fatal:
            raise
        except Exception as error:
            # Without its traceback, which would keep the request's body alive.
            return self._judged(destination, verdict_of(error).with_traceback(None))
        verdicts = {} if verdicts is None else verdicts
        if not isinstance(verdicts, Mapping) or not all(
            index in range(len(events)) and isinstance(verdict, Retry | Reject)
            for index, verdict in verdicts.items()
        ):
            raise Fatal("send() must return None, or a Retry or a Reject for each failed event's index")
        if len(verdicts) < len(events):
            self._whereabouts.found(destination.address)
        judged = {verdict: self._judged(destination, verdict) for verdict in set(verdicts.values())}
        return {index: judged[verdict] for index, verdict in verdicts.items()}

    def _judged(self, destination: Destination, verdict: Retry | Reject) -> Retry | Reject:
        if not destination.label:
            return verdict
        verdict.args = (f"for {destination.label[:100]}: {verdict}",)
        if isinstance(verdict, NotFound) and self._whereabouts.is_missing_for_good(destination.address):
            return Reject(f"{verdict} (for ten minutes, while other destinations worked)", certain=True)
        return verdict
