"""The agent's own log, on stderr."""

import logging
import re
import sys
import traceback

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
QUIET_SECONDS = 300
MOST_ALIKE = 10


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class _SayOnce(logging.Filter):
    """For a while, holds back a repeated message, and a flood of messages of one form."""

    def __init__(self) -> None:
        super().__init__()
        self._said: dict[tuple[str, str], set[str]] = {}
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if abs(record.created - self._since) > QUIET_SECONDS:
            self._said, self._since = {}, record.created
        alike = self._said.setdefault((record.name, str(record.msg)), set())
        if len(alike) >= MOST_ALIKE or record.getMessage() in alike:
            return False
        alike.add(record.getMessage())
        return True


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        place = record.name.partition(".")[2]
        lines = [": ".join(filter(None, ["logferry", record.levelname.lower(), place, record.getMessage()]))]
        if record.exc_info:
            lines += "".join(traceback.format_exception(record.exc_info[1])).splitlines()
        return "\n".join(map(printable, lines))


def log_to_stderr() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines())
    handler.addFilter(_SayOnce())
    logger = logging.getLogger("logferry")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
