"""Names the component whose exception stops the agent."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from logferry.api.components import Component
from logferry.api.errors import Fatal, explain


class ThreadAbandoned(BaseException):
    """Ends the thread of a source that did not stop in time. `except Exception` does not catch it."""


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Turns any exception into a Fatal that starts with `place`. An unexpected one keeps its traceback."""
    try:
        yield
    except (ThreadAbandoned, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        raise Fatal(f"{place}: {explain(error)}") from (None if isinstance(error, Fatal | OSError) else error)


def close_with_a_warning(component: Component, log: logging.Logger) -> None:
    """A failure to close is not fatal: its events are stored by now, and a reload must go on."""
    try:
        component.close()
    except BaseException as error:
        log.warning("%s, as it was closed", explain(error))
