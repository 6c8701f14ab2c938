from hypothesis import example, given
from hypothesis import strategies as st

from logferry_plugins.sources.syslog.frames import FrameDecoder

PARTS = [b"<1>a\n", b"<1>b\r\n", b"<1>", b"\n", b"\0", b"\r", b"5 <1>c", b"text", b"<" * 15]


class WithoutFastPath(FrameDecoder):
    def _take_plain_lines(self):
        return []


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=4).map(b"".join)))
@example([b"<1>a\n<1>b", b"c\n<1>d\n"])
def test_the_fast_path_changes_nothing(reads):
    fast, slow = FrameDecoder(20), WithoutFastPath(20)
    for data in [b"<1>a\n<1>b\n", *reads]:
        assert list(fast.feed(data)) == list(slow.feed(data))
        assert fast.held == slow.held
