from logferry.testing import Harness


def test_duplicates_are_dropped_and_a_bad_id_harms_no_other_event(tmp_path):
    events = [{"id": 1}, {"id": [2]}, {}, {"id": 1}, {"id": 3}, {}]
    result = Harness(tmp_path).transform({"type": "once"}, events)
    assert result.events == [{"id": 1}, {}, {"id": 3}, {}]
    assert [event for reason, event in result.dead_letters] == [{"id": [2]}]


def test_an_id_is_remembered_across_a_restart_for_an_hour(tmp_path):
    with Harness(tmp_path).running({"type": "once", "window": "1h"}) as once:
        assert once.feed([{"id": 1}]).events == [{"id": 1}]
        once.advance(3599)
        once.restart()
        assert once.feed([{"id": 1}]).events == []
        once.advance(2)
        assert once.feed([{"id": 1}]).events == [{"id": 1}]
