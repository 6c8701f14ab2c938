import random

from logferry import Batch, format_timestamp, kernels


def test_times_have_six_decimals():
    rng = random.Random(1)
    seconds = [0, *(rng.getrandbits(bits) for bits in range(34) for _ in range(5))]
    times = [(second, f"{rng.getrandbits(rng.randrange(30)):09}") for second in seconds]
    stamps = {f"{format_timestamp(s * 10**9)[:19]}.{nanos}Z": f"{s}.{nanos[:6]}" for s, nanos in times}
    stamps["9999-12-31T23:59:59.999999999Z"] = "253402300799.999999"
    body = kernels.hec_body(Batch([{"timestamp": stamp} for stamp in stamps]), b"").decode()
    assert [line.partition(",")[0] for line in body.splitlines()] == [
        f'{{"time":{t}' for t in stamps.values()
    ]
