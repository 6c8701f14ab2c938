"""The base class of sources that ask a service for what is new."""

import copy
import time
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, cast

from logferry.api.components import Source
from logferry.api.context import Context, Feed
from logferry.api.errors import Fatal, Retry, explain
from logferry.api.option_types import Duration
from logferry.api.options import Option
from logferry_native.events.batch import Batch

SLOW_POLL = 30.0


class Page(NamedTuple):
    """What one poll found."""

    events: Batch | Iterable[Mapping[str, Any]]
    cursor: Any
    """Where the next poll starts: a value that MessagePack can encode. None keeps the last one."""
    more: bool | None = None
    """Whether to poll again at once. By default, if there were events and the cursor has moved."""


class PollingSource(Source):
    """Define `poll`. A subclass that defines `open` must call `super()`."""

    interval: Annotated[
        Duration, Option("How long to wait before polling again, once there is nothing more.", min=0.01)
    ] = Duration("30s")

    def poll(self, cursor: Any) -> Page | tuple[Batch | Iterable[Mapping[str, Any]], Any]:
        """Return the events after `cursor`, which is None at first, and the next cursor.

        After any exception but `Fatal`, it is called again with the same cursor, after a backoff.
        """
        raise Fatal(f"{type(self).__name__} must define poll()")

    # An annotation would make type checkers treat it as a read-only option.
    __polling_since = cast(float | None, None)

    def current_warnings(self) -> list[str]:
        seconds = time.monotonic() - (self.__polling_since or time.monotonic())
        return (
            [f"one poll has taken {seconds:.0f} s so far; does its request have a timeout?"]
            if seconds > SLOW_POLL
            else []
        )

    def open(self, context: Context) -> None:
        self.__context = context

    def run(self, feed: Feed) -> None:
        cursor = self.__context.load().get("cursor")
        while not feed.stopping:
            try:
                # `poll` gets a copy, so that a cursor that it changes in place is seen to have moved.
                self.__polling_since = time.monotonic()
                page = Page(*self.poll(copy.deepcopy(cursor)))
                events = page.events if isinstance(page.events, Batch) else Batch(page.events)
            except (Fatal, Retry):
                raise
            except Exception as error:
                raise Retry(explain(error)) from error
            finally:
                self.__polling_since = None
            has_moved = page.cursor is not None and page.cursor != cursor
            if has_moved:
                cursor = copy.deepcopy(page.cursor)
                self.__context.save("cursor", cursor)
            feed.emit(events)
            if not (has_moved and events if page.more is None else page.more):
                if feed.once:
                    return
                feed.wait(self.interval)
