"""The `logferry.Context` of one of a sink's threads."""

from typing import Any

from logferry.api.components import MAIN
from logferry.api.context import Context
from logferry.api.errors import Fatal, Reject
from logferry_native.events.batch import Batch


class SinkContext:
    """Turns `dead_letter` into verdicts on the request being sent. All else goes to the sink's context."""

    def __init__(self, shared: Context) -> None:
        self._shared = shared
        self._request: Batch | None = None
        self._indexes: dict[str, list[int]] = {}
        self._verdicts: dict[int, Reject] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shared, name)

    def begin_request(self, request: Batch) -> dict[int, Reject]:
        """Returns where `dead_letter` puts its verdicts until `end_request`, by index in `request`."""
        self._request, self._verdicts = request, {}
        return self._verdicts

    def end_request(self) -> None:
        self._request, self._indexes = None, {}

    def dead_letter(self, events: Batch, reason: str, port: str = MAIN) -> None:
        if self._request is None:
            raise Fatal("a sink calls dead_letter() only while it sends")
        if not self._indexes:
            for index, event_id in enumerate(self._request.event_ids()):
                self._indexes.setdefault(event_id, []).append(index)
        verdict = Reject(reason, certain=True)
        for event_id in events.event_ids():
            match self._indexes.get(event_id):
                case [index]:
                    self._verdicts.setdefault(index, verdict)
                case _:
                    # The sink made this event, or several have its id. Halving the request finds the cause.
                    raise Reject(reason, certain=len(self._request) == 1)
