import itertools

from hypothesis import strategies as st

from logferry import Batch, Origin, concat, kernels

ORIGIN = Origin(bytes(range(16)), 0, "test.log", 1_700_000_000_000_000_000)
_LONG = [b"x" * size for size in (13, 15, 16, 17, 31, 61, 64, 70)]  # around the vector widths
_ODD = [
    b"\xc3\xa9",
    b"\xe2\x82\xac",
    b"\xf0\x9f\x98\x80",
    b"\xc2\x9b",
    b"\xff",
    b"\xe2\x82",
    b"\xed\xa0\x80",
    b"\0",
]


def made_of(*tokens, max_size=30, any_bytes=True):
    """Bytes that are rich in what a parser looks for."""
    token = st.sampled_from([*tokens * 4, *_LONG, *_ODD])
    return st.lists(
        st.one_of(token, token, token, st.binary(max_size=3)) if any_bytes else token, max_size=max_size
    ).map(b"".join)


def chunked(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:stop] for start, stop in itertools.pairwise(edges)]


def batch_of(messages):
    """Bytes that need not be UTF-8, for the parsers, which take bytes as they take text."""
    return Batch({"message": message, "n": number} for number, message in enumerate(messages))


def measured(batch):
    """The encoder takes a row's size on trust, so each kernel must have kept it right."""
    assert batch.size == kernels.unpack(kernels.pack(batch)).size
    return batch


def check_against_lines_alone(parse, lines, **options):
    events = [{"message": line, "n": number} for number, line in enumerate(lines)]
    alone = zip(*(parse(Batch([event]), **options) for event in events), strict=True)
    for together, parts in zip(parse(Batch(events), **options), alone, strict=True):
        assert measured(together).to_ndjson() == concat(parts).to_ndjson()


def frame_all(framer, chunks):
    progress, batches = kernels.Progress(), []
    for chunk in chunks:
        while chunk or progress.backlog:
            batch, progress = framer.feed(progress, chunk, ORIGIN, {})
            batches.append(measured(batch))
            chunk = b""
    return [*batches, framer.flush(progress, ORIGIN, {})[0]]


cuts = st.lists(st.integers(0, 10_000), max_size=12)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
json_values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4),
    max_leaves=8,
)
events = st.dictionaries(
    st.sampled_from(["a", "b", "c", ""]) | st.text(max_size=20), json_values | st.binary(), max_size=6
)
