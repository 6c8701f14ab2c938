"""What the host gives a running component."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any, Protocol

from logferry.api.errors import Retry, explain
from logferry_native.events.batch import Batch


class SupportsClose(Protocol):
    def close(self) -> object: ...


class StateMapping(MutableMapping[Any, Any]):
    """A dict that survives a restart. Its changes are committed with the events, or undone if a call fails.

    Keys and values are plain data. Changing a value in place counts as a write, but keeps its expiry.
    """

    ttl: float | None = None
    """The seconds after which a key expires, unless `set` says otherwise. None is never."""
    max_keys: int = 100_000
    """Beyond this many, the least recently written keys are evicted at the end of a call."""

    @abstractmethod
    def set(self, key: Hashable, value: Any, ttl: float | None = None) -> None:
        """Write a key that expires after `ttl` seconds, by `context.now()`."""


class Context(Protocol):
    """A component's access to the host. Use it only from the thread that calls the component."""

    name: str
    """The component's name in the config."""
    config_dir: Path
    state_dir: Path
    log: logging.Logger
    """The component's logger. It suppresses repeated messages and escapes control characters."""

    state_lost_since: int | None
    """If this component has saved before but has nothing to load, as after damage: its first save, in ns."""
    previewing: bool
    """True in a dry run such as `logferry preview`, where a component must have no side effects."""
    once: bool
    """True under `--once`: the agent reads the input that exists now, and exits."""
    deadline: float
    """By `time.monotonic()`, when a transform's call should return. It may `put_back` the rest."""
    handover: dict[str, SupportsClose]
    """Passes resources, such as listening sockets, between sources across a reload.

    The old source puts one here in `close`, and the new source takes it out in `open`. All sources share this
    dict, and the host closes whatever is left in it, each on its own thread. That `close` may take up to
    10 s, and may write to `state_dir`.
    """

    @property
    def state(self) -> StateMapping:
        """The durable mapping of a source or a transform. In a preview it starts empty, and is not stored."""

    def now(self) -> float:
        """Return the time in seconds since 1970, by a clock that a test can advance."""

    def announce(self, message: str) -> None:
        """Tell the operator something that is not a problem. It is logged, and never suppressed as a repeat.

        If `open` calls it during a reload that succeeds, `logferry reload` prints it too.
        """

    def count(self, what: str, number: int = 1) -> None:
        """Add to a counter of this component, which `preview` and the metrics show."""

    def spare_disk_space(self) -> int:
        """Return how many bytes may be written to `state_dir` now, leaving the spools their room.

        It is 0 in a preview. Any thread may call it, even after `close`.
        """

    def load(self) -> dict[str, Any]:
        """Return everything that this component had saved when the agent started."""

    def save(self, key: str, value: Any) -> None:
        """Save a value that MessagePack can encode; None deletes the key. Sinks cannot use this.

        The value belongs to the next `emit`, or to the batch being transformed. It is committed once those
        events have been delivered or spooled, in the same transaction.
        """

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Call `callback` once what a transform has saved so far is committed. A preview never calls it.

        It runs on the thread that commits, so it must only set a flag, and not raise.
        """

    @property
    def has_staged(self) -> bool:
        """False if `discard_staged` would have nothing to forget. Always true once `state` has been used."""

    def discard_staged(self) -> None:
        """Forget what a source has saved since its last `emit`, as after input that it could not read."""

    def dead_letter(self, events: Batch, reason: str, port: str = "") -> None:
        """Store events that cannot be handled as dead letters. `port` is where they came in.

        A sink may call it while it sends, with events of that batch, which it then leaves out.
        """

    def put_back(self, events: Batch, retry: Retry | None = None) -> None:
        """Hand back events of `inputs` that this call has not handled. The transform gets them again first.

        With `retry`, that is after a backoff. Meanwhile they are stored, and the transform's sources wait.
        """

    def map_events(
        self,
        batch: Batch,
        function: Callable[[dict[str, Any]], object],
        describe: Callable[[BaseException], str] = explain,
        *,
        until_deadline: bool = True,
    ) -> Batch:
        """Call a function on each event of a transform's input, as the host calls `process`.

        An event that raises is a dead letter, for the reason that `describe` gives, and its changes to
        `state` are undone. On `Retry`, or at the deadline, the rest are put back.
        """

    def pause_inputs(self, paused: bool) -> None:
        """Pause or resume the sources that feed this transform's `inputs` and none of its other ports."""


class Feed(Protocol):
    """What a source uses to emit events into the pipeline."""

    once: bool
    """True under `--once`: the source should read the input that exists now, then return."""
    has_successor: bool
    """True if a reload is stopping this source, and will start one of the same type to replace it.

    That one has the same name, or gives this one's as `renamed_from`.
    """

    @property
    def stopping(self) -> bool:
        """True once the source should emit whatever cannot be read again later, and return."""

    def emit(
        self,
        events: Batch | Iterable[Mapping[str, Any]],
        on_commit: Callable[[], object] | None = None,
        *,
        on_delivery: Callable[[], object] | None = None,
    ) -> None:
        """Pass events to the pipeline. It blocks under backpressure.

        `on_commit` is called, in order and on its own thread, once the events and the values saved
        before them would survive a crash. `on_delivery` is called once they have also left the spools.
        """

    def ready(self, timeout: float = 0) -> bool:
        """Wait up to `timeout` seconds for room. True if `emit` would not wait."""

    def ready_for(self, log: str) -> bool:
        """True if `emit` would take a small batch whose origins have this name, even if `ready` is false.

        That lets a live log pass when another log's backlog has filled a spool.
        """

    def wait(self, seconds: float) -> None:
        """Sleep until the time is up, `wake` is called or the agent is stopping."""

    def wake(self) -> None:
        """End the current or the next `wait`. Any thread may call it."""
