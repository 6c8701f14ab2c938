"""Into how many slices a stateless transform's call is cut. Nothing here reads a clock."""

# A transform has a backlog if it used this share of a core in the last window of at least so many seconds.
BUSY_SHARE, WINDOW = 0.2, 0.05
# With less CPU time than this for an event, or for a slice, handing over and joining cost much of the gain.
MIN_EVENT_TIME, SLICE_TIME = 200e-9, 0.0003
MAX_SLICES = 32
# Slices are paused, for at most so many calls, when they take this much longer than a whole call.
MAX_PAUSE, SLOWER = 64, 1.2


class SlicePolicy:
    def __init__(self, now: float) -> None:
        self._since, self._events, self._cpu_seconds = now, 0, 0.0
        self._event_time = 0.0
        """The CPU time of an event in the last window, or 0 if slices would not have paid."""
        self._whole_event_time = 0.0
        """The same, in the last call that was not cut."""
        self._pause = self._calls_to_skip = 0

    def slices_for(self, events: int, now: float) -> int:
        if (elapsed := now - self._since) >= WINDOW:
            event_time = self._cpu_seconds / max(self._events, 1)
            pays = self._cpu_seconds >= BUSY_SHARE * elapsed and event_time >= MIN_EVENT_TIME
            self._event_time = event_time if pays else 0.0
            self._since, self._events, self._cpu_seconds = now, 0, 0.0
        return max(1, min(int(events * self._event_time / SLICE_TIME), events, MAX_SLICES))

    def may_try(self) -> bool:
        """Ask once for each call that could be cut."""
        self._calls_to_skip -= 1
        return self._calls_to_skip < 0

    def note_whole(self, events: int, cpu_seconds: float) -> None:
        self._note_work(events, cpu_seconds)
        self._whole_event_time = cpu_seconds / max(events, 1)

    def note_sliced(self, events: int, cpu_seconds: float, seconds: float) -> None:
        self._note_work(events, cpu_seconds)
        if seconds < SLOWER * events * self._whole_event_time:
            self._pause //= 2
        else:  # the other cores are taken, or the slices wait for the GIL
            self.note_no_gain()

    def note_no_gain(self) -> None:
        """The more often slices gain nothing, the more calls stay whole before the next try."""
        self._pause = self._calls_to_skip = min(2 * self._pause + 1, MAX_PAUSE)

    def _note_work(self, events: int, cpu_seconds: float) -> None:
        self._events += events
        self._cpu_seconds += cpu_seconds
