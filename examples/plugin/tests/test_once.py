from logferry.testing import Harness


def test_duplicates_are_dropped_and_a_bad_id_harms_no_other_event(tmp_path):
    events = [{"id": 1}, {"id": [2]}, {}, {"id": 1}, {"id": 3}, {}]
    result = Harness(tmp_path).transform({"type": "once"}, events)
    assert result.events == [{"id": 1}, {}, {"id": 3}, {}]
    assert [event for reason, event in result.dead_letters] == [{"id": [2]}]
