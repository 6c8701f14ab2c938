import logging

from logferry.messages.log import MAX_SIMILAR, _RepeatFilter


def said(*records):
    """The texts that pass the filter, of records given as (seconds, level, text)."""
    once, passed = _RepeatFilter(), []
    for seconds, level, text in records:
        record = logging.LogRecord(
            "logferry.sinks.out", level, "", 0, "%s" if level > 20 else "%s.", (text,), None
        )
        record.created = 10**9 + seconds
        if once.filter(record):
            passed.append(text)
    return passed


def test_a_trouble_that_lasts_for_hours_is_said_once():
    assert said(*[(seconds, logging.WARNING, "down") for seconds in range(0, 20_000, 10)]) == ["down"]


def test_it_is_said_again_after_it_has_ended():
    down, up = (logging.WARNING, "down"), (logging.INFO, "up")
    assert said((0, *down), (1, *up), (2, *down), (3, *down), (5000, *down)) == ["down", "up", "down", "down"]


def test_a_flood_is_held_back():
    assert len(said(*[(0, logging.WARNING, str(number)) for number in range(100)])) == MAX_SIMILAR
