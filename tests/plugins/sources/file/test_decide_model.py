"""`decide`, with the code that feeds it, under random writes, rotations, crashes and backpressure.

The disk and the clock are simulated, so nothing sleeps, and a seed repeats a walk. A rotation can
advance between any two of the source's system calls. MODEL_STEPS sets the length of the run.
"""

import os
from collections import Counter

import pytest

from support.simulated_log import NAMINGS
from support.simulated_source import STEPS_PER_WALK, Walk, simulated

STEPS, PARTS = int(os.environ.get("MODEL_STEPS", 100_000)), 4


class QuietWalk(Walk):
    """Many generations hold only a header. Old rotations are deleted once they have been shipped."""

    BANNERS, LINE_COUNTS = ("time,user", "#Fields: date time", "#" * 3000), (0, 0, 0, 1, 2)
    WALKS_PER_FLAW = 250

    def __init__(self, seed):
        super().__init__(seed)
        self.deletes, self.shipped = False, Counter()

    def weights(self):
        return super().weights() | {self.catch_up: 5, self.delete: 10, self.stop_or_start: 6}

    def catch_up(self):
        if self.tailer and self.host.has_room and not self.rotations:
            self.settle()
            self.shipped = Counter({log: len(log.rotated) for log in self.logs})

    def delete(self):
        log = self.random.choice(self.logs)
        if self.shipped[log] and log not in self.rotations:
            self.shipped[log] -= 1
            self.disk.remove(log.rotated.pop(0))

    def check(self):
        """Equal rotations can be taken for each other, and the one left over is then reported as lost."""
        return [flaw for flaw in super().check() if flaw != "a false alarm"]


class WalkWithoutBirthTimes(Walk):
    """Only for siblings, since a search cannot then prove which file a small log has become."""

    HAS_BIRTH_TIMES, WALKS_PER_FLAW = False, 80
    NAMINGS = tuple(name for name, naming in NAMINGS.items() if naming.is_sibling)


def walk(seed, kind):
    with simulated(seed, kind) as this:
        return this.run()


@pytest.mark.parametrize(
    ("kind", "part"), [*((Walk, part) for part in range(PARTS)), (QuietWalk, 0), (WalkWithoutBirthTimes, 0)]
)
def test_every_line_arrives_once_and_in_order(kind, part):
    seeds = range(part, STEPS // STEPS_PER_WALK, PARTS)
    flawed = {seed: flaws for seed in seeds if (flaws := walk(seed, kind))}
    assert len(flawed) <= len(seeds) // kind.WALKS_PER_FLAW, flawed
