import threading

import pytest

from logferry.engine.delivery.limits import QueueLimits
from logferry.engine.delivery.room import Room

MIB = 1 << 20


@pytest.mark.parametrize(
    ("limit", "queued", "last_added", "is_full"),
    [(4, 3, 1, False), (4, 4, 1, True), (4, 3, 3, True), (4, 2, 9, False), (7, 6, 6, False)],
)
def test_a_small_queue_holds_only_one_batch_that_nearly_fills_it(limit, queued, last_added, is_full):
    room = Room(None, threading.RLock())
    room.limits = QueueLimits(limit * MIB)
    room.uncommitted_memory, room.last_added_memory = queued * MIB, last_added * MIB
    assert room.is_memory_full == is_full
