import json

from hypothesis import given
from hypothesis import strategies as st

from logferry import parse_timestamp
from logferry_native.parse.hec import parse_hec
from support import hec_twin

epochs = (
    st.integers(0, 10**20 - 10**5)
    | st.floats(0, 1e19)
    | st.from_regex(r"[0-9]{1,11}\.[0-9]{0,6}", fullmatch=True)
    | st.sampled_from([" 1.5 ", ".5", "1e9", "1772359200.0005", "99999999999.999"])
)


@given(epochs)
def test_times_agree_with_the_twin(epoch):
    events, _ = parse_hec(json.dumps({"event": "a", "time": epoch}).encode(), {}, 9)
    assert events.values("timestamp") == [hec_twin.timestamp(str(epoch))]


def test_what_is_no_time_gives_the_present():
    times = [None, "", ".", "1.2.3", "soon", -1, 1e20, "nan", True, [1]]
    before = parse_timestamp(hec_twin.timestamp(None))
    events, _ = parse_hec(json.dumps([{"event": "a", "time": time} for time in times]).encode(), {}, 99)
    after = parse_timestamp(hec_twin.timestamp(None))
    assert [before <= parse_timestamp(text) <= after for text in events.values("timestamp")] == [True] * 10


@given(
    st.lists(st.sampled_from([b"\r", b"\n", b" a", b"\xef\xbb\xbf", b"\xc3", b"\xa9"])).map(b"".join),
    st.dictionaries(st.sampled_from(["host", "index", "source", "sourcetype"]), st.text(max_size=3)),
)
def test_raw_lines_agree_with_the_twin(body, query):
    query["time"] = "1772359200.5"
    events, _ = parse_hec(body, query, 1000, is_raw=True)
    assert [list(event.items()) for event in events] == [
        list(event.items()) for event in hec_twin.raw_events(body, query)
    ]
