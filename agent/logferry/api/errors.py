"""How a plugin says what happened. The host decides what to do about it."""


class Retry(Exception):
    """The destination may take these events later. `after` is the least wait, in seconds."""

    def __init__(self, reason: str = "the destination asked for a retry", *, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after


class NotFound(Retry):
    """The destination does not exist. If an event chose it, that may be the event's fault."""


class Reject(Exception):
    """Something in these events is unacceptable, and sending them again will not help.

    With `certain`, the fault cannot be the destination's, so no other success is waited for.
    """

    def __init__(self, reason: str = "the destination refused it", *, certain: bool = False) -> None:
        super().__init__(reason)
        self.certain = certain


class TooLarge(Reject):
    """The request is over the destination's limit."""


class Fatal(Exception):
    """The agent cannot go on. It saves its state, prints the message and exits with status 1."""


def explain(error: BaseException) -> str:
    """An exception in a line, for a log or a dead letter."""
    if isinstance(error, Retry | Reject | Fatal):
        return str(error)
    return f"{type(error).__name__}: {error}"
