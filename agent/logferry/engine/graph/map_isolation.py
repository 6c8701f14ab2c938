"""Lets `Batch.map` and `Batch.map_events` set a failing event aside during a transform's call."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping

from logferry.api.errors import Fatal, Retry
from logferry_native.events.batch import Batch


class MapIsolation:
    def __init__(
        self,
        inputs: Mapping[str, Batch],
        on_success: Callable[[], None],
        set_aside: Callable[[Batch, BaseException, str], None],
    ) -> None:
        self._inputs, self.on_success, self._set_aside = inputs, on_success, set_aside
        self._failed: set[str] = set()

    @functools.cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        """The port and index of each input event whose id is its alone."""
        places = [
            (event_id, (port, index))
            for port, events in self._inputs.items()
            for index, event_id in enumerate(events.event_ids())
        ]
        counts = Counter(event_id for event_id, _ in places)
        return {event_id: place for event_id, place in places if counts[event_id] == 1}

    def on_error(self, batch: Batch, index: int, error: BaseException) -> None:
        """The dead letter is the event as it came in, since a replay gives it to the transform again."""
        event_id = batch.origin(index).event_id
        if isinstance(error, Fatal | Retry) or event_id not in self._places:
            raise error
        port, place = self._places[event_id]
        events = Batch() if event_id in self._failed else self._inputs[port][place : place + 1]
        self._set_aside(events, error, port)
        self._failed.add(event_id)
