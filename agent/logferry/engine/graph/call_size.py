"""How many events a transform gets in one call. Nothing here reads a clock."""

from logferry.state.call_marks import Call

# A call should take about this many seconds, so that a slow transform delivers as it goes.
CALL_TIME = 0.25
GROWTH = 8
# After a run that ended in a call, calls are this many times smaller. For a while each is committed.
NARROWING, WATCHED_FOR = 32, 3.0
STRIKES = 2


class CallSize:
    def __init__(self) -> None:
        self.value, self.seconds_per_event = 1, 0.0
        self._overhead = 0.0

    def note(self, count: int, seconds: float) -> None:
        self._overhead = seconds if count == 1 else min(self._overhead, seconds)
        # A call with a large fixed cost, such as a bulk request, gains nothing from being small.
        target = max(CALL_TIME, 2 * self._overhead)
        self.seconds_per_event = max(seconds, 1e-9) / count
        if count >= self.value or seconds > target:
            self.value = max(1, min(int(target / self.seconds_per_event), GROWTH * self.value))


class Suspicion:
    """Narrows down, from one start to the next, an event that hangs or kills the agent.

    While it lasts, a call's input is stored before the call, so the next start begins with just those events.
    """

    def __init__(self, interrupted: Call | None) -> None:
        self._interrupted = interrupted or Call(0)
        self._narrow_for = 2 * self._interrupted.events
        self._watch_until: float | None = None
        self.is_active = interrupted is not None

    def limit(self, count: int) -> int:
        return min(count, max(1, self._interrupted.events // NARROWING)) if self._narrow_for > 0 else count

    def strikes_of(self, event_id: bytes) -> int:
        return self._interrupted.strikes if event_id == self._interrupted.event_id else 0

    def note_call(self, now: float, count: int) -> None:
        self._narrow_for -= count
        self._watch_until = self._watch_until or now + WATCHED_FOR
        self.is_active = self.is_active and now < self._watch_until
