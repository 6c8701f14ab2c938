"""Names the component whose exception stops the agent."""

from collections.abc import Iterator
from contextlib import contextmanager

from logferry.errors import Fatal, explain


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Turns any exception into Fatal. One that was not meant stays as its cause, for a traceback."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise Fatal(f"{place}: {explain(error)}") from (None if isinstance(error, Fatal | OSError) else error)
