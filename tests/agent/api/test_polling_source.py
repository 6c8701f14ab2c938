import logferry
from logferry.engine.dry_run.preview import sample_of


def poller(rig, poll, **options):
    class Poller(logferry.PollingSource, name="poller"):
        def plan(self, plan):
            plan.outputs[logferry.MAIN] = logferry.Schema.of(["message"])

        def poll(self, cursor):
            return poll(cursor)

    rig.components.append(Poller)
    rig.configure({"type": "poller", **options})


def test_a_failed_poll_is_repeated_from_the_last_page(rig):
    errors = [OSError("down"), logferry.Retry("busy")]

    def events(number):
        yield {"message": number}
        if number == 1 and errors:
            raise errors.pop()

    poller(rig, lambda cursor: (events(cursor or 0), (cursor or 0) + 1) if cursor != 3 else ([], None))
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == [0, 1, 2] and not errors


def test_more_overrides_the_guess(rig):
    pages = {None: logferry.Page([], "a", more=True), "a": logferry.Page([{"message": "x"}], "b", more=False)}
    poller(rig, pages.__getitem__)
    assert rig.run_once().ok
    assert rig.messages() == ["x"]


def test_a_cursor_may_be_changed_in_place(rig):
    def poll(cursor):
        cursor = cursor or {"n": 0}
        if cursor["n"] == 3:
            return [], cursor
        cursor["n"] += 1
        return [{"message": cursor["n"]}], cursor

    poller(rig, poll)
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == [1, 2, 3]


def test_with_no_cursor_it_polls_once_in_each_interval(rig):
    poller(rig, lambda cursor: ([{"message": "up"}], None), interval="10ms")
    assert rig.run_once().ok
    assert rig.messages() == ["up"]
    rig.start()
    rig.wait_for(4)


def test_events_get_the_timestamp_that_they_lack(rig):
    own = "2026-03-01T10:00:00.500Z"
    poller(rig, lambda cursor: ([{"message": "a"}, {"timestamp": own}], None))
    rig.configure({"type": "poller"}, {"type": "spl", "program": "* | project timestamp"})
    assert rig.run_once().ok
    added, kept = (event["timestamp"] for event in rig.events())
    assert kept == own and added != own and added.endswith("Z")
    assert sample_of(rig.load(), "app", b"line\n")[0]["timestamp"] >= added
