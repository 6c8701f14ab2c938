"""What the host gives a running component."""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from logferry_native.events.batch import Batch


class SupportsClose(Protocol):
    def close(self) -> object: ...


class Context(Protocol):
    """Use it only from the thread that calls the component."""

    name: str
    """The component's name in the config."""
    config_dir: Path
    state_dir: Path
    log: logging.Logger
    """Repeats of a message are held back, and control characters are escaped."""

    state_lost_since: int | None
    """If earlier runs left nothing to `load`, as after damage: when the first was, in nanoseconds."""
    previewing: bool
    """The events are a sample: change nothing outside."""
    once: bool
    """The agent reads what is there now, and exits."""
    handover: dict[str, SupportsClose]
    """Shared by all sources. In `close` a source may leave something here, such as a listening socket, for
    one that a reload starts to take out in `open`. The host closes what none takes."""

    def count(self, what: str, number: int = 1) -> None:
        """Add to a counter of this component, which `preview` and the metrics show."""

    def load(self) -> dict[str, Any]:
        """All that this component had saved when the agent started."""

    def save(self, key: str, value: Any) -> None:
        """Keep a value that MessagePack can hold; None forgets the key. For sources and transforms.

        It is stored with the next `emit`, or with the batch being transformed, in one transaction,
        once those events are safe.
        """

    def dead_letter(self, events: Batch, reason: str, port: str = "") -> None:
        """Set aside events that a transform was given, by this port, and will not pass on."""

    def pause_inputs(self, paused: bool) -> None:
        """Hold back the sources that feed a transform's `inputs` and none of its other ports."""


class Feed(Protocol):
    """A source's way into the pipeline."""

    once: bool
    """Read what is there now, then return."""
    has_successor: bool
    """It is being stopped by a reload, for a source of its name and type."""

    @property
    def stopping(self) -> bool:
        """The agent is stopping: emit what cannot be read again, and return."""

    def emit(
        self,
        events: Batch | Iterable[Mapping[str, Any]],
        on_commit: Callable[[], object] | None = None,
        *,
        on_delivery: Callable[[], object] | None = None,
    ) -> None:
        """Send events on, waiting if the pipeline is full.

        `on_commit` is called, in order and from another thread, once they and what was saved
        before them are safe from a crash. `on_delivery` waits until they have left the spools too.
        """

    def ready(self, timeout: float = 0) -> bool:
        """Wait up to `timeout` seconds for room. True if `emit` would not wait."""

    def wait(self, seconds: float) -> None:
        """Sleep until the time is up, `wake` is called or the agent is stopping."""

    def wake(self) -> None:
        """End the current or the next `wait`. Any thread may call it."""
