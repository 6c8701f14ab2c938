"""The running agent's side of `logferry spool move`."""

import time

from logferry.api.errors import Fatal
from logferry.engine.delivery.eviction import move_to_dead_letters
from logferry.engine.topology import Topology
from logferry.messages.log import safe
from logferry.messages.phrases import counted
from logferry.service.control import ControlResponse
from logferry.state.spool import MOVED_REASON, no_room_for

TIMEOUT = 300.0


def move(topology: Topology, sink: str, first: int | None) -> ControlResponse:
    """Move a sink's oldest events, or all, to the dead letters, and respond once that is committed."""
    queue = topology.commit_log.queues.get(sink)
    if queue is None:
        return ControlResponse([safe(f'the running agent has no sink "{sink}"')])
    if problem := topology.state.write_problem():
        return ControlResponse([safe(f"the state cannot be written: {problem}")])
    deadline = time.monotonic() + TIMEOUT
    moved = move_to_dead_letters(queue, MOVED_REASON, TIMEOUT, first)
    mistakes = []
    if moved != first and (left := queue.undelivered):  # they may also be new, which is no mistake
        if queue.dead_letters_size >= queue.limits.dead_letters:
            mistakes.append(no_room_for(left))
        elif time.monotonic() >= deadline:
            mistakes.append(
                f"the backlog still has {counted(left, 'event')} after {TIMEOUT:.0f} s; try again"
            )
    try:
        topology.commit_log.commit_everything()
    except Fatal as error:
        mistakes.insert(0, safe(f"the move may not be saved: {error}"))
    return ControlResponse(mistakes, moved=moved)
