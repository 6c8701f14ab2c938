"""Decides what one lane sends next, and what each response means for its events.

It is a pure state machine: it reads no clock, takes no lock and never sees inside an event. The sender asks
`next` for a move, makes it, and reports the result to `succeeded` or `failed`.

A failure may be the fault of the destination or of an event, and only another event's success tells which.
So an event that fails alone is parked, and is retested after each success until it passes or is proven bad.
"""

import enum
import math
import random
from collections import deque
from collections.abc import Container
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from logferry.api.errors import Reject, RequestFailed, Retry, TooLarge
from logferry.engine.delivery import pacing
from logferry.engine.delivery.pacing import Backoff, SizeLimit
from logferry.engine.delivery.search import Counts, Search

MAX_RETRY_AFTER = 600.0
ATTEMPTS_BEFORE_SEARCHING = 3
# An event becomes a dead letter when this many retests end in RequestFailed, or one in Reject.
STRIKES = 10
# This many failures with no success between them are taken for an outage.
LONG_RUN = 32
MAX_PARKED = 4096
# The first rounds of such an outage try many events in order. Later ones try a few, and look ahead.
EARLY_ROUNDS, TRIES_IN_EARLY_ROUND, TRIES_IN_LATE_ROUND = 3, 16, 2
# No outage is needed to explain a 413 for an event of this size.
CERTAINLY_TOO_LARGE = 32 << 10

E = TypeVar("E")


class State(enum.Enum):
    DELIVERING = enum.auto()
    """Nothing has failed, or all that did is resolved."""
    REPEATING = enum.auto()
    """A request has failed, and is sent again as it was, after a backoff."""
    ISOLATING = enum.auto()
    """Searches and retests take turns with the requests of the logs that have no trouble."""
    PROBING = enum.auto()
    """Everything fails. Rounds of a few small requests, with a backoff between them, look for a success."""


class Fate(enum.Enum):
    """What becomes of the events of a move."""

    DELIVERED = enum.auto()
    PUT_BACK = enum.auto()
    PARKED = enum.auto()
    DEAD_LETTER = enum.auto()


class Parked(Struct, Generic[E], eq=False):
    event: E
    log: int
    reason: str
    is_singled_out: bool
    """It was rejected, and events that were first rejected along with it have been accepted."""
    strikes: int = 0


class Send(Struct):
    counts: Counts
    max_size: int
    search: Search | None = None


class Retest(Struct, Generic[E]):
    parked: Parked[E]
    may_strike: bool
    """Another event has been accepted, so a failure counts against this one."""


class LookAhead(Struct):
    """Send one of the newest events out of order, to tell a long run of bad events from an outage."""


class Wait(Struct):
    until: float
    ends_for_new_events: bool
    reason: str = ""
    """Why the lane is held up. It is given once for each wait."""


FOR_EVENTS = Wait(math.inf, ends_for_new_events=True)


class Sent(Struct, Generic[E]):
    """What a `Send` came to."""

    counts: Counts
    size: int
    only_event: E | None
    """The event, if there was just one."""
    is_replay: bool = False


class RetryPolicy(Generic[E]):
    def __init__(self, batch_size: int, jitter: random.Random, *, keeps_whole_order: bool) -> None:
        self._keeps_whole_order, self._jitter = keeps_whole_order, jitter
        self._size_limit = SizeLimit(batch_size)
        self._backoff, self._round_backoff = Backoff(jitter), Backoff(jitter)
        self._backlog: Counts = {}
        self._loaded: Container[int] = ()
        self._successes, self._successes_at_parking = 0, -1
        self._pause = Wait(0.0, ends_for_new_events=False)
        self._repeat: Send | None = None
        self._failed_attempts = 0
        self._searches: list[Search] = []
        self._parked: dict[Parked[E], None] = {}
        self._due: deque[Retest[E] | LookAhead] = deque()
        self._tries_left, self._rounds = LONG_RUN, 0
        self._next_round: float | None = None
        self._last_error = ""
        self._healthy_logs_go_next, self._healthy_logs_wait_until = True, 0.0
        self._released: list[E] = []

    @property
    def state(self) -> State:
        if self._repeat:
            return State.REPEATING
        if not self._searches and not self._parked:
            return State.DELIVERING
        return State.ISOLATING if self._tries_left > 0 and not self._rounds else State.PROBING

    @property
    def parked_count(self) -> int:
        return len(self._parked)

    def take_released(self) -> list[E]:
        """The events that are no longer parked, oldest first. Put them back after each `succeeded`."""
        released, self._released = self._released, []
        return released

    # Choosing a move

    def next(
        self, now: float, backlog: Counts, loaded: Container[int]
    ) -> Send | Retest[E] | LookAhead | Wait:
        """`backlog` has the logs with waiting events, and `loaded` those that memory allows to go on."""
        self._backlog, self._loaded = backlog, loaded
        if now < self._pause.until:
            pause, self._pause = self._pause, replace(self._pause, reason="")
            return pause
        if self._repeat and self._repeat.counts.keys().isdisjoint(backlog):  # its events were dropped
            self._repeat = None
        if self._repeat:
            return self._repeat
        if self.state is State.DELIVERING:
            return Send(backlog, self._size_limit.value) if backlog else FOR_EVENTS
        return self._take_turns(now)

    def _take_turns(self, now: float) -> Send | Retest[E] | LookAhead | Wait:
        with_parked = {parked.log for parked in self._parked}
        self._searches = [
            search
            for search in self._searches
            if any(log in self._backlog or log in with_parked for log in search.counts)
        ]
        healthy = self._next_of_healthy_logs()
        may_send_healthy = healthy and now >= self._healthy_logs_wait_until
        if not (may_send_healthy and self._healthy_logs_go_next):
            move = self._isolate(now)
            if not isinstance(move, Wait):
                self._healthy_logs_go_next = True
                return move
            if not may_send_healthy or move.reason:
                return (
                    replace(move, until=min(move.until, self._healthy_logs_wait_until)) if healthy else move
                )
        self._healthy_logs_go_next = False
        return healthy or FOR_EVENTS

    def _next_of_healthy_logs(self) -> Send | None:
        """Logs are healthy until a request of their own fails. Those with least backlog go first."""
        troubled = {log for search in self._searches for log in search.counts}
        others = {log: count for log, count in self._backlog.items() if log not in troubled}
        moves = [
            Send(each.counts, self._size_limit.value, each) for each in self._searches if not each.has_failed
        ]
        moves += [Send(others, self._size_limit.value)] if others else []
        return min(moves, key=lambda move: self._least_backlog(move.counts), default=None)

    def _least_backlog(self, logs: Counts) -> float:
        return min(self._backlog.get(log, math.inf) for log in logs)

    def _isolate(self, now: float) -> Send | Retest[E] | LookAhead | Wait:
        if self._due:
            return self._due[0]
        if not any(search.has_failed for search in self._searches):
            return FOR_EVENTS
        may_try = self._tries_left > 0 and len(self._parked) < MAX_PARKED
        send = self._next_search() if may_try else None
        if self._next_round is not None:
            # New events start a round early, in case the parked ones can now go before them.
            if now < self._next_round and not send:
                return Wait(self._next_round, True)
            self._begin_round(is_early=bool(send))
            return self._isolate(now)
        if send:
            return send
        oldest = next(iter(self._parked), None)
        is_calm = may_try and not self._backlog.keys() & {parked.log for parked in self._parked}
        if oldest and oldest.is_singled_out and is_calm and len(self._parked) < LONG_RUN // 2:
            oldest.is_singled_out = False
            return Retest(oldest, may_strike=True)
        self._next_round = now + self._round_backoff.next_delay()
        if oldest and is_calm and not self._rounds:
            return Wait(
                self._next_round, True, f"an event failed ({oldest.reason}), and awaits another's success"
            )
        return Wait(self._next_round, True, f"every event fails ({self._last_error}), as in an outage")

    def _next_search(self) -> Send | None:
        ready = [
            each
            for each in self._searches
            if each.has_failed and not each.counts.keys().isdisjoint(self._backlog)
        ]
        # A parked event keeps its chunk in memory. When that is short, each success pays for one more.
        if self._parked and self._successes == self._successes_at_parking:
            ready = [each for each in ready if all(log in self._loaded for log in each.counts)]
        if not ready:
            return None
        search = min(ready, key=lambda each: (each.failures_in_a_row, self._least_backlog(each.counts)))
        if self._parked:  # leave events for the successes that parked ones need
            ((log, count),) = search.counts.items()
            search.counts = {log: min(count, max(1, self._backlog[log] // STRIKES))}
        return Send(search.counts, self._size_limit.value, search)

    def _begin_round(self, *, is_early: bool) -> None:
        self._next_round, parked = None, list(self._parked)
        if parked:
            self._due.append(Retest(parked[0], may_strike=False))
        if is_early:
            return
        if len(parked) > 1:  # a bad event at the front must not hide a recovery
            self._due.append(Retest(self._jitter.choice(parked[1:]), may_strike=False))
        if self._backlog:
            self._rounds += 1
            if self._rounds > EARLY_ROUNDS:
                self._due.append(LookAhead())
        tries = TRIES_IN_LATE_ROUND if self._rounds > EARLY_ROUNDS else TRIES_IN_EARLY_ROUND
        self._tries_left = max(self._tries_left, tries)

    # Hearing its result

    def succeeded(self, now: float, move: Send | Retest[E] | LookAhead, sent: Sent[E] | None = None) -> Fate:
        """`sent` is given for a `Send`."""
        was_flaky = self._failed_attempts > 0 or isinstance(move, Retest)
        self._successes += 1
        self._repeat, self._failed_attempts, self._next_round, self._healthy_logs_wait_until = (
            None,
            0,
            None,
            0.0,
        )
        self._backoff.reset()
        self._round_backoff.reset()
        # If looking ahead was what worked, the next round does it again.
        self._rounds = EARLY_ROUNDS if isinstance(move, LookAhead) else 0
        self._tries_left = max(self._tries_left, LONG_RUN) if self._searches else LONG_RUN
        # A parked event may yet be accepted, and must not overwrite a later one, so that is sent again.
        is_early = bool(self._parked) or isinstance(move, LookAhead)
        if isinstance(move, Retest):
            is_early = move.parked is not next(iter(self._parked))
            self._acquit(move.parked, release_it=is_early and self._keeps_whole_order)
        elif isinstance(move, Send) and sent:
            self._size_limit.note_success(now, sent.size)
            self._advance(move.search, sent)
        # A request that fails and then succeeds shows that failures prove little about their events.
        for parked in self._parked if was_flaky else ():
            parked.strikes = max(parked.strikes - 2, min(parked.strikes, 1))
        self._due = deque(Retest(parked, may_strike=True) for parked in self._parked)
        if not (is_early and self._keeps_whole_order):
            return Fate.DELIVERED
        return Fate.PARKED if isinstance(move, Retest) else Fate.PUT_BACK

    def _acquit(self, passed: Parked[E], *, release_it: bool) -> None:
        """The destination was at fault, so the events that nothing else speaks against go back in line."""
        if not release_it:
            del self._parked[passed]
        stay = dict.fromkeys(each for each in self._parked if each.strikes and not self._keeps_whole_order)
        self._released += [parked.event for parked in self._parked if parked not in stay]
        self._parked = stay
        self._searches = [Search({log: 1}, self._successes) for log in {parked.log for parked in stay}]
        self._tries_left = LONG_RUN

    def _advance(self, search: Search | None, sent: Sent[E]) -> None:
        is_over = search and search.note_success(sent.counts)
        if search and is_over and not any(parked.log in search.counts for parked in self._parked):
            self._searches = [other for other in self._searches if other is not search]

    def failed(
        self,
        now: float,
        move: Send | Retest[E] | LookAhead,
        error: Retry | Reject,
        sent: Sent[E] | None = None,
    ) -> Fate:
        """`sent` is given for a `Send`."""
        self._last_error = str(error)
        if isinstance(error, Retry) and not isinstance(error, RequestFailed):
            if isinstance(move, Send) and sent:
                self._repeat = replace(move, counts=sent.counts)
            self._wait_after(now, error, self._backoff.next_delay())
            return Fate.PARKED if isinstance(move, Retest) else Fate.PUT_BACK
        if isinstance(move, Send) and sent:
            return self._request_failed(now, move, error, sent)
        self.skip(move)
        self._wait_after(now, error, 0)
        return self._strike(move, error) if isinstance(move, Retest) else Fate.PUT_BACK

    def skip(self, move: Send | Retest[E] | LookAhead) -> None:
        """The move could not be made."""
        if self._due and self._due[0] is move:
            self._due.popleft()

    def _request_failed(self, now: float, move: Send, error: Retry | Reject, sent: Sent[E]) -> Fate:
        if isinstance(error, RequestFailed) and not self._searches:
            self._failed_attempts += 1
            if self._failed_attempts < ATTEMPTS_BEFORE_SEARCHING:
                self._repeat = replace(move, counts=sent.counts)
                self._wait_after(now, error, self._backoff.next_delay())
                return Fate.PUT_BACK
        self._repeat, self._failed_attempts = None, 0
        self._tries_left -= 1
        if self._tries_left <= 0 and not (move.search and move.search.has_failed):
            self._healthy_logs_wait_until = now + self._backoff.next_delay()
        # A destination that may be overloaded gets a short rest between two failures.
        self._wait_after(now, error, pacing.FIRST_DELAY / 4 if isinstance(error, Retry) else 0)
        if sent.only_event is not None:
            return self._failed_alone(move, error, sent, sent.only_event)
        if isinstance(error, TooLarge):
            self._size_limit.shrink(now, sent.size)
            return Fate.PUT_BACK
        search = self._search_for(move, sent)
        if isinstance(error, RequestFailed) and search.successes_at_start == self._successes:
            self._size_limit.shrink(now, sent.size)
        if len(sent.counts) > 1:
            self._searches.remove(search)
            self._searches += search.split(sent.counts, self._backlog)
        else:
            search.halve(*next(iter(sent.counts.items())))
        return Fate.PUT_BACK

    def _failed_alone(self, move: Send, error: Retry | Reject, sent: Sent[E], event: E) -> Fate:
        self._size_limit.undo_shrinking()
        is_rejected = isinstance(error, Reject)
        if (is_rejected and sent.is_replay) or (
            isinstance(error, TooLarge) and sent.size >= CERTAINLY_TOO_LARGE
        ):
            self._tries_left += 1
            return Fate.DEAD_LETTER
        search, (log,) = self._search_for(move, sent), sent.counts
        is_singled_out = is_rejected and self._successes > search.successes_at_start
        search.note_lone_failure(log)
        self._successes_at_parking = self._successes
        self._parked[Parked(event, log, str(error), is_singled_out=is_singled_out)] = None
        return Fate.PARKED

    def _search_for(self, move: Send, sent: Sent[E]) -> Search:
        search = move.search
        if search is None or search not in self._searches:
            search = Search(sent.counts, self._successes)
            self._searches.append(search)
        elif search.unresolved <= 0:  # this request has no event of the one that began the search
            search.unresolved, search.successes_at_start = sum(sent.counts.values()), self._successes
        return search

    def _strike(self, retest: Retest[E], error: Retry | Reject) -> Fate:
        parked = retest.parked
        parked.reason = str(error)
        parked.strikes += retest.may_strike
        is_proven = retest.may_strike and (isinstance(error, Reject) or parked.strikes >= STRIKES)
        if not is_proven and not (isinstance(error, Reject) and error.certain):
            return Fate.PARKED
        del self._parked[parked]
        # Each bad event that is proven makes a longer run of them more likely than an outage.
        self._tries_left = min(self._tries_left + 2, MAX_PARKED)
        return Fate.DEAD_LETTER

    def _wait_after(self, now: float, error: Retry | Reject, delay: float) -> None:
        asked = min(error.after, MAX_RETRY_AFTER) if isinstance(error, Retry) else 0
        self._pause = Wait(now + max(delay, asked), False, str(error))
