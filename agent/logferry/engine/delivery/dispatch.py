"""Calls a sink plugin once: routes the events, and turns any outcome into a Retry, a Reject or success."""

import copy
import time
from collections.abc import Iterator, Mapping
from typing import cast

import xxhash

from logferry.api.components import Sink, verdict_of
from logferry.api.context import Context
from logferry.api.errors import Fatal, NotFound, Reject, Retry
from logferry.api.object_sink import ObjectSink
from logferry.api.options import changing_secrets
from logferry.api.routing import Destination
from logferry.config import Node
from logferry.config.planning import rebuild_component
from logferry.engine.delivery.lane import SHARED_LANE, EventsByLane, Route
from logferry.engine.delivery.sink_context import SinkContext
from logferry.engine.runtime.failures import close_with_a_warning
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge
from logferry_native.events.tags import event_numbers, number_events

MISSING_FOR_GOOD_AFTER = 600.0
MAX_MISSING = 10_000

Verdicts = Mapping[int, Retry | Reject]
"""By index, the events that failed. Empty means that all were delivered."""
SendResult = Retry | Reject | Verdicts


def has_many_lanes(sink: Sink) -> bool:
    return sink.is_routed or sink.requests_in_flight > 1


def lanes_of(sink: Sink, events: Batch, batch_number: int) -> EventsByLane:
    """Split a batch by lane. Each destination has `requests_in_flight` lanes, which its batches use in turn.

    A lane only keeps order. Spooled events are routed again when they are sent, by the config in use then.
    """
    if not has_many_lanes(sink):
        return {SHARED_LANE: (events, None)}
    seed = batch_number % sink.requests_in_flight
    lanes: dict[int, tuple[Batch, Route | None]] = {}
    for destination, part in sink.route(events).items():
        key = xxhash.xxh3_64_intdigest(destination.address.encode("utf-8", "surrogatepass"), seed) >> 1 | 1
        lanes[key] = (
            (merge([lanes[key][0], part]), None) if key in lanes else (part, Route(sink, destination))
        )
    return lanes if len(lanes) != 1 else {key: (events, route) for key, (_, route) in lanes.items()}


class MissingDestinations:
    """Tracks which of a sink's destinations respond "not found" while others work."""

    def __init__(self) -> None:
        self._missing_since: dict[str, float] = {}
        self._last_success = 0.0

    def found(self, address: str) -> None:
        self._missing_since.pop(address, None)
        self._last_success = time.monotonic()

    def is_missing_for_good(self, address: str) -> bool:
        if len(self._missing_since) > MAX_MISSING:
            self._missing_since.clear()
        since = self._missing_since.setdefault(address, time.monotonic())
        return time.monotonic() - since >= MISSING_FOR_GOOD_AFTER and self._last_success > since


class Dispatcher:
    """Each of a sink's threads has one, with its own copy of the sink."""

    def __init__(self, node: Node, context: Context, missing: MissingDestinations) -> None:
        assert isinstance(node.component, Sink)
        self._node, self._planned = node, node.component
        self._sink, self._context, self._missing = copy.copy(node.component), SinkContext(context), missing
        self._secrets = changing_secrets(node.component)
        self._revealed = node.revealed
        self._is_open = self._was_refused = False

    def open(self) -> Retry | Reject | None:
        try:
            if not self._is_open:
                self._sink.open(cast(Context, self._context))
            self._is_open = True
        except (Retry, OSError) as error:
            return verdict_of(error)
        return None

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            close_with_a_warning(self._sink, self._context.log)

    def __call__(self, events: Batch, route: Route | None) -> SendResult:
        if self._was_refused:
            self._planned.reread_secrets()
        result = self._renew_if_secrets_changed() or self._call(events, route)
        self._was_refused = bool(result)
        return result

    def put(self, destination: Destination, name: str, batches: Iterator[Batch]) -> Retry | Reject | None:
        """Have an `ObjectSink` store one object. Returns why it did not."""
        if self._was_refused:
            self._planned.reread_secrets()
        self._was_refused = True
        if outage := self._renew_if_secrets_changed() or self.open():
            return outage
        assert isinstance(self._sink, ObjectSink)
        try:
            self._sink.put(destination.address, name, batches)
        except Fatal:
            raise
        except BaseException as error:  # SystemExit and CancelledError too
            return self._labelled(destination, verdict_of(error).with_traceback(None))
        self._was_refused = False
        return None

    def _renew_if_secrets_changed(self) -> Retry | None:
        """A sink may have used a secret in `plan` or `open`, so a changed secret needs a new instance."""
        if not self._secrets:
            return None
        revealed = [secret.reveal() for secret in self._secrets]
        if revealed == self._revealed:
            return None
        try:
            sink = rebuild_component(self._node)
        except Fatal as error:
            return Retry(f"a secret's file has changed, and now {error}")
        assert isinstance(sink, Sink)
        self.close()
        self._sink, self._revealed = sink, revealed
        return None

    def _call(self, events: Batch, route: Route | None) -> SendResult:
        if outage := self.open():
            return outage
        if route and route.sink is self._planned and self._revealed is self._node.revealed:
            return self._send(route.destination, events)
        routed = self._sink.route(number_events(events) if self._sink.is_routed else events)
        if len(routed) == 1:
            return self._send(*next(iter(routed.items())))
        verdicts: dict[int, Retry | Reject] = {}
        for destination, part in routed.items():
            verdicts |= self._send_part(destination, part)
        return verdicts

    def _send_part(self, destination: Destination, events: Batch) -> dict[int, Retry | Reject]:
        """Send one destination's part of a request. The verdicts are by index in the whole request."""
        result, indexes = self._send(destination, events), event_numbers(events)
        if isinstance(result, Reject) and not result.certain and len(events) > 1:
            half = len(events) // 2
            first = self._send_part(destination, events[:half])
            outage = next((verdict for verdict in first.values() if isinstance(verdict, Retry)), None)
            rest = (
                dict.fromkeys(indexes[half:], outage)
                if outage
                else self._send_part(destination, events[half:])
            )
            return first | rest
        if isinstance(result, Retry | Reject):
            return dict.fromkeys(indexes, result)
        return {indexes[index]: verdict for index, verdict in result.items()}

    def _send(self, destination: Destination, events: Batch) -> SendResult:
        if destination.problem:
            return Reject(destination.problem, certain=True)
        dead_letters = self._context.begin_request(events)
        try:
            verdicts = self._sink.send_to(destination.address, events)
        except Fatal:
            raise
        except BaseException as error:  # SystemExit and CancelledError too
            # Without its traceback, which would keep the request's body alive.
            return self._labelled(destination, verdict_of(error).with_traceback(None))
        finally:
            self._context.end_request()
        if verdicts is None and not dead_letters:
            self._missing.found(destination.address)
            return {}
        verdicts = {} if verdicts is None else verdicts
        if not isinstance(verdicts, Mapping) or not all(
            index in range(len(events)) and isinstance(verdict, Retry | Reject)
            for index, verdict in verdicts.items()
        ):
            raise Fatal("send() must return None, or a Retry or a Reject for each failed event's index")
        verdicts = {**verdicts, **dead_letters}
        if len(verdicts) < len(events):
            self._missing.found(destination.address)
        labelled = {verdict: self._labelled(destination, verdict) for verdict in set(verdicts.values())}
        return {index: labelled[verdict] for index, verdict in verdicts.items()}

    def _labelled(self, destination: Destination, verdict: Retry | Reject) -> Retry | Reject:
        """Name the destination in the verdict, and make a lasting "not found" final."""
        if not destination.label:
            return verdict
        verdict.args = (f"for {destination.label[:100]}: {verdict}",)
        if isinstance(verdict, NotFound) and self._missing.is_missing_for_good(destination.address):
            return Reject(f"{verdict} (for ten minutes, while other destinations worked)", certain=True)
        return verdict
