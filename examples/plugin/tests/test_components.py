from logferry.testing import Harness


def test_clip(tmp_path):
    events = [{"message": "hello"}, {"message": 7}]
    result = Harness(tmp_path).transform({"type": "clip", "limit": 2}, events)
    assert result.events == [{"message": "he"}]
    assert [event for reason, event in result.dead_letters] == [{"message": 7}]


def test_the_counter_goes_on_where_it_stopped(tmp_path):
    harness = Harness(tmp_path)
    assert harness.read({"type": "counter"}) == [{"message": "tick number 0"}]
    assert harness.read({"type": "counter"}) == [{"message": "tick number 1"}]


def test_initials(tmp_path):
    program = {"type": "spl", "program": "* | project short = initials(name)"}
    assert Harness(tmp_path).transform(program, [{"name": "log ferry"}]).events == [{"short": "lf"}]
