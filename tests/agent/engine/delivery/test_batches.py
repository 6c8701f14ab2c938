import time

from support.rig import numbered, wait_until


def counts(rig):
    return [len(batch) for batch in rig.attempts]


def test_events_wait_in_the_spool_until_their_batch_is_full(rig):
    rig.configure(sink={"batch_wait": "1h", "batch_events": 100})
    rig.start()
    for start in range(0, 280, 70):
        rig.write(numbered(start, start + 70))
        wait_until(lambda start=start: rig.spooled() == (start + 70) % 100)
    assert counts(rig) == [100, 100]
    assert rig.agent.topology.commit_log.queues["out"].failure() is None
    rig.stop()
    rig.log.unlink()
    assert rig.run_once().ok
    assert (counts(rig), rig.messages()) == ([100, 100, 80], numbered(0, 280))


def test_a_batch_that_does_not_fill_goes_when_it_is_old_even_across_a_restart(rig):
    rig.configure(sink={"batch_wait": "1.5s"})
    rig.start()
    began = time.monotonic()
    rig.write("a")
    wait_until(rig.spooled)
    rig.stop()
    rig.write("b")
    rig.start()
    rig.wait_for(2)
    assert counts(rig) == [2] and time.monotonic() - began >= 1.5


def test_a_spool_that_is_smaller_than_the_batch_is_sent_when_it_is_full(rig):
    rig.write(numbered(0, 50_000))
    rig.configure(sink={"batch_wait": "1h", "spool_size": "100kB"})
    rig.start()
    wait_until(lambda: len(rig.messages()) > 45_000)


def test_a_large_batch_size_is_honoured(rig):
    rig.write(numbered(0, 150_000, width=200))
    rig.configure(sink={"batch_size": "20MB", "batch_wait": "1h"})
    assert rig.run_once().ok
    *full, _ = sizes = [batch.size for batch in rig.attempts]
    assert len(sizes) == 3 and all(19_000_000 < size <= 20_000_000 for size in full)
    assert rig.messages() == numbered(0, 150_000, width=200)


def test_a_reload_that_removes_a_sink_sends_its_batch(rig):
    rig.write("a")
    rig.configure(sink={"batch_wait": "1h"})
    rig.start()
    wait_until(rig.spooled)
    rig.configure(sinks={"other": {}})
    assert (rig.reload(), rig.messages()) == ([], ["a"])
