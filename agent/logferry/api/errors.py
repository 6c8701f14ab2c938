"""How a plugin says what happened. The host decides what to do about it."""


class Retry(Exception):
    """The destination may accept these events later. `after` is the minimum delay, in seconds."""

    def __init__(self, reason: str = "the destination asked for a retry", *, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after


class NotFound(Retry):
    """The destination does not exist. If an event's fields named it, the event may be at fault."""


class RequestFailed(Retry):
    """The request failed in a way that its size, or one of its events, may have caused: a timeout, say.

    If that keeps happening, the host sends smaller requests. An event becomes a dead letter only after it has
    failed alone ten times running, with another event's success between each.
    """


class Reject(Exception):
    """Something in these events is unacceptable, and sending them again will not help.

    The host normally waits until the destination accepts some other event, to rule out an outage. With
    `certain`, the events become dead letters at once.
    """

    def __init__(self, reason: str = "the destination refused it", *, certain: bool = False) -> None:
        super().__init__(reason)
        self.certain = certain


class TooLarge(Reject):
    """The request is over the destination's limit."""


class Fatal(Exception):
    """The agent cannot go on. It saves its state, prints the message and exits with status 1."""


def explain(error: BaseException) -> str:
    """Describe an exception briefly, for the log or as a dead letter's reason."""
    if isinstance(error, Retry | Reject | Fatal):
        return str(error)
    return f"{type(error).__name__}: {error}"
