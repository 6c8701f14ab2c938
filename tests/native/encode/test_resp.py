import random

import pytest

from logferry import Batch, kernels
from support import resp_twin

VALUES = [
    None,
    "",
    "é\r\n$1",
    b"\xff\0",
    0,
    -1.5,
    True,
    [1, {"a": "b"}],
    *("x" * n for n in (9, 10, 100, 5000)),
]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("ttl_ms", [None, 1, 10**13])
def test_commands_agree_with_the_twin(replace, ttl_ms):
    rng, names = random.Random(1), ["a", "é", "b c", "d", "e", "f"]
    for _ in range(50):
        count = rng.randrange(1, 15)
        rows = Batch([{name: rng.choice(VALUES) for name in rng.sample(names, 4)} for _ in range(count)])
        keys = ["".join(rng.choices("ké\r\n", k=rng.randrange(1, 12))) for _ in range(count)]
        arguments = b"c:", keys, rows, rng.sample([*names, "absent"], rng.randrange(8)), replace, ttl_ms
        assert kernels.hash_commands(*arguments) == resp_twin.hash_commands(*arguments)


def test_every_row_needs_a_key():
    with pytest.raises(ValueError, match="one key"):
        kernels.hash_commands(b"c:", ["k"], Batch([{}, {}]), ["a"], False, None)
