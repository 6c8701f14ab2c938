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
from collections.abc import Callable, Container
from typing import Generic, TypeVar

from msgspec.structs import replace

from logferry.api.errors import Reject, RequestFailed, Retry, TooLarge
from logferry.engine.delivery import pacing
from logferry.engine.delivery.moves import (
    FOR_EVENTS,
    E,
    Fate,
    LookAhead,
    Move,
    Parked,
    Retest,
    Send,
    Sent,
    Wait,
)
from logferry.engine.delivery.pacing import Backoff, Patience, SizeLimit
from logferry.engine.delivery.rounds import LONG_RUN, Rounds
from logferry.engine.delivery.search import Counts, Search

MAX_RETRY_AFTER = 600.0
ATTEMPTS_BEFORE_SEARCHING = 3
# An event becomes a dead letter when this many retests end in RequestFailed, or one in Reject.
STRIKES = 10
# A request that fails and then passes shows that failures prove little, and takes back this many.
STRIKES_TAKEN_BACK = 2
MAX_PARKED = 4096
CHANCE = 0.2
# A search goes on without a pause for this many failures in a row.
QUICK_FAILURES = 8
SUSPECTS_SHARE = 2 / 3
# No outage is needed to explain a 413 for an event of this size.
CERTAINLY_TOO_LARGE = 32 << 10

T = TypeVar("T")


class State(enum.Enum):
    DELIVERING = enum.auto()
    """Nothing has failed, or all that did is resolved."""
    REPEATING = enum.auto()
    """A request has failed, and is sent again as it was, after a backoff."""
    ISOLATING = enum.auto()
    """Searches and retests take turns with the requests of the logs that have no trouble."""
    PROBING = enum.auto()
    """Isolating has stalled for want of a success, and waits for a round of small requests."""


class RetryPolicy(Generic[E]):
    def __init__(self, batch_size: int, jitter: random.Random, *, keeps_whole_order: bool) -> None:
        self._keeps_whole_order, self._jitter = keeps_whole_order, jitter
        self._size_limit, self._patience = SizeLimit(batch_size), Patience()
        self._backoff, self._rounds = Backoff(jitter), Rounds(jitter)
        self._backlog: Counts = {}
        self._loaded: Container[int] = ()
        self._successes, self._successes_at_parking = 0, -1
        self._pause = Wait(0.0, ends_for_new_events=False)
        self._repeat: Send | None = None
        self._failed_attempts = self._failures_in_a_row = 0
        self._searches: list[Search] = []
        self._parked: dict[Parked[E], None] = {}
        self._due: deque[Retest[E] | LookAhead] = deque()
        self._last_error = ""
        self._healthy_logs_go_next, self._healthy_logs_wait_until = True, 0.0
        self._released: list[E] = []

    @property
    def state(self) -> State:
        if self._repeat:
            return State.REPEATING
        if not self._searches and not self._parked:
            return State.DELIVERING
        return State.ISOLATING if self._rounds.next_at is None else State.PROBING

    @property
    def parked_count(self) -> int:
        return len(self._parked)

    def take_released(self) -> list[E]:
        """The events that are no longer parked, oldest first. Put them back after each `succeeded`."""
        released, self._released = self._released, []
        return released

    # Choosing a move

    def next(self, now: float, backlog: Counts, loaded: Container[int]) -> Move[E] | Wait:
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
        was_their_turn, move = self._healthy_logs_go_next, self._take_turns(now)
        # A rate limit or a load balancer lets some requests through, whatever they hold. Those must not all
        # go to other events and count against the parked ones, so chance gives most turns to a parked event.
        suspects = (
            [parked for parked in self._parked if parked.strikes]
            if isinstance(move, Send | LookAhead)
            else []
        )
        if suspects and self._jitter.random() < SUSPECTS_SHARE:
            self._healthy_logs_go_next = was_their_turn
            return Retest(self._jitter.choice(suspects), may_strike=False)
        return move

    def _take_turns(self, now: float) -> Move[E] | Wait:
        with_parked = {parked.log for parked in self._parked}
        self._searches = [
            search
            for search in self._searches
            if any(log in self._backlog or log in with_parked for log in search.counts)
        ]
        healthy = self._next_of_healthy_logs()
        may_send_healthy = healthy and now >= self._healthy_logs_wait_until
        if not (may_send_healthy and self._healthy_logs_go_next):
            round_at = self._rounds.next_at
            move = self._isolate(now) if round_at is None else self._probe(now, round_at)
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
            Send(each.counts, self._size_limit.value, each) for each in self._searches if each.is_healthy
        ]
        moves += [Send(others, self._size_limit.value)] if others else []
        return self._pick(moves, lambda move: (0, self._least_backlog(move.counts))) if moves else None

    def _pick(self, options: list[T], rank: Callable[[T], tuple[int, float]]) -> T:
        """Some picks are by chance, so that a log which is always first starves no other."""
        return min(options, key=rank) if self._jitter.random() > CHANCE else self._jitter.choice(options)

    def _least_backlog(self, logs: Counts) -> float:
        return min(self._backlog.get(log, math.inf) for log in logs)

    def _isolate(self, now: float) -> Move[E] | Wait:
        if self._due:
            return self._due[0]
        if all(search.is_healthy for search in self._searches):
            return FOR_EVENTS
        if send := self._next_search():
            return send
        oldest = next(iter(self._parked), None)
        # Nothing is left to try but a few parked events, which is no sign of an outage.
        is_calm = self._rounds.tries_left > 0 and all(each.log not in self._backlog for each in self._parked)
        if oldest and is_calm and oldest.is_singled_out and len(self._parked) < LONG_RUN // 2:
            oldest.is_singled_out = False
            return Retest(oldest, may_strike=True)
        if oldest and is_calm and not self._rounds.number:
            reason = f"an event failed ({oldest.reason}), and awaits another's success"
        else:
            reason = f"every event fails ({self._last_error}), as in an outage"
        is_healthy = is_calm and bool(oldest) and all(each.has_been_passed for each in self._parked)
        return Wait(self._rounds.schedule(now), True, reason, is_healthy)

    def _probe(self, now: float, round_at: float) -> Move[E] | Wait:
        # New events start a round early, in case the parked ones can now go before them.
        is_early = self._next_search() is not None
        if now < round_at and not is_early:
            return Wait(round_at, True)
        self._rounds.next_at, parked = None, list(self._parked)
        self._due += [Retest(oldest, may_strike=False) for oldest in parked[:1]]
        if not is_early and len(parked) > 1:  # a bad event at the front must not hide a recovery
            self._due.append(Retest(self._jitter.choice(parked[1:]), may_strike=False))
        if not is_early and self._rounds.grant_tries(has_backlog=bool(self._backlog)):
            self._due.append(LookAhead())
        return self._isolate(now)

    def _next_search(self) -> Send | None:
        if self._rounds.tries_left <= 0 or len(self._parked) >= MAX_PARKED:
            return None
        ready = [
            each
            for each in self._searches
            if not each.is_healthy and not each.counts.keys().isdisjoint(self._backlog)
        ]
        # A parked event keeps its chunk in memory. When that is short, each success pays for one more.
        if self._parked and self._successes == self._successes_at_parking:
            ready = [each for each in ready if all(log in self._loaded for log in each.counts)]
        if not ready:
            return None
        search = self._pick(ready, lambda each: (each.failures_in_a_row, self._least_backlog(each.counts)))
        if self._parked:  # leave events for the successes that parked ones need
            ((log, count),) = search.counts.items()
            search.counts = {log: min(count, max(1, self._backlog[log] // STRIKES))}
        return Send(search.counts, self._size_limit.value, search)

    # Hearing its result

    def succeeded(self, now: float, move: Move[E], sent: Sent[E] | None = None) -> Fate:
        """`sent` is given for a `Send`."""
        was_flaky = self._failed_attempts > 0 or isinstance(move, Retest)
        self._successes += 1
        self._repeat, self._failed_attempts, self._healthy_logs_wait_until = None, 0, 0.0
        self._failures_in_a_row = 0
        self._backoff.reset()
        is_in_a_run = bool(self._searches) and not isinstance(move, Retest)
        self._rounds.note_success(was_look_ahead=isinstance(move, LookAhead), keeps_tries=is_in_a_run)
        # A parked event may yet be accepted, and must not overwrite a later one, so that is sent again.
        overtakes = bool(self._parked) or isinstance(move, LookAhead)
        if isinstance(move, Retest):
            overtakes = move.parked is not next(iter(self._parked))
            self._acquit(move.parked, release_it=overtakes and self._keeps_whole_order)
        elif isinstance(move, Send) and sent:
            self._patience.note_success(was_flaky=was_flaky, is_searching=bool(self._searches))
            self._size_limit.note_success(now, sent.size)
            self._advance(move.search, sent)
        for parked in self._parked:
            parked.has_been_passed = True
            parked.strikes = max(0, parked.strikes - STRIKES_TAKEN_BACK) if was_flaky else parked.strikes
        self._due = deque(Retest(parked, may_strike=not was_flaky) for parked in self._parked)
        if not (overtakes and self._keeps_whole_order):
            return Fate.DELIVERED
        return Fate.PARKED if isinstance(move, Retest) else Fate.PUT_BACK

    def _acquit(self, passed: Parked[E], *, release_it: bool) -> None:
        """The destination was at fault, so the events with few strikes go back in line."""
        self._patience.note_wrong_blame()
        if not release_it:
            del self._parked[passed]
        stay = dict.fromkeys(
            each for each in self._parked if each.strikes > STRIKES_TAKEN_BACK and not self._keeps_whole_order
        )
        self._released += [parked.event for parked in self._parked if parked not in stay]
        self._parked = stay
        self._searches = [Search({log: 1}, self._successes) for log in {parked.log for parked in stay}]

    def _advance(self, search: Search | None, sent: Sent[E]) -> None:
        is_over = search and search.note_success(sent.counts)
        if search and is_over and not any(parked.log in search.counts for parked in self._parked):
            self._searches = [other for other in self._searches if other is not search]

    def failed(
        self,
        now: float,
        move: Move[E],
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

    def skip(self, move: Move[E]) -> None:
        """The move could not be made, or its result says nothing of the destination."""
        if move is self._repeat:
            self._repeat, self._failed_attempts = None, 0
        if self._due and self._due[0] is move:
            self._due.popleft()

    def _request_failed(self, now: float, move: Send, error: Retry | Reject, sent: Sent[E]) -> Fate:
        if isinstance(error, RequestFailed) and not self._searches:
            self._failed_attempts += 1
            if self._failed_attempts < ATTEMPTS_BEFORE_SEARCHING + self._patience.extra_attempts:
                self._repeat = replace(move, counts=sent.counts)
                self._wait_after(now, error, self._backoff.next_delay())
                return Fate.PUT_BACK
        self._repeat, self._failed_attempts = None, 0
        self._rounds.tries_left -= 1
        if self._rounds.tries_left <= 0 and (not move.search or move.search.is_healthy):
            self._healthy_logs_wait_until = now + self._backoff.next_delay()
        self._failures_in_a_row += 1
        self._patience.note_failure()
        may_be_overloaded = isinstance(error, Retry) and self._failures_in_a_row > QUICK_FAILURES
        self._wait_after(now, error, pacing.FIRST_DELAY / 2 if may_be_overloaded else 0)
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
            self._rounds.tries_left += 1
            return Fate.DEAD_LETTER
        search, (log,) = self._search_for(move, sent), sent.counts
        is_passed = self._successes > search.successes_at_start
        search.note_lone_failure(log)
        self._successes_at_parking = self._successes
        self._parked[Parked(event, log, str(error), is_passed, is_singled_out=is_rejected and is_passed)] = (
            None
        )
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
        self._due = deque(
            each for each in self._due if not isinstance(each, Retest) or each.parked is not parked
        )
        self._rounds.note_bad_event()
        return Fate.DEAD_LETTER

    def _wait_after(self, now: float, error: Retry | Reject, delay: float) -> None:
        asked = min(error.after, MAX_RETRY_AFTER) if isinstance(error, Retry) else 0
        self._pause = Wait(now + max(delay, asked), False, str(error))
