"""The agent's own log, on stderr."""

import logging
import re
import sys
import threading
import traceback
from collections import Counter
from contextlib import suppress

from logferry.messages.redaction import redact

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
RATE_LIMIT_WINDOW = 300
REPEAT_EXPIRY = 900
MAX_SIMILAR = 10
ALWAYS_LOG = {"always_log": True}
"""Pass this as `extra` when a message responds to an operator's command, so that it is never suppressed."""
ANNOUNCEMENT = ALWAYS_LOG | {"announcement": True}


def safe(text: str) -> str:
    """Make text safe to show: hide secrets, and escape control characters."""
    return printable(redact(text))


def printable(text: str) -> str:
    """Escape line breaks and control characters, which a terminal would otherwise act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class _RepeatFilter(logging.Filter):
    """Suppresses a message while it keeps repeating, and limits messages that share a format string.

    An INFO message means that a component has recovered, so its next warning is logged again.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last_seen: dict[tuple[str, str], float] = {}
        self._similar: Counter[tuple[str, str]] = Counter()
        self._since = 0.0
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        message, form, now = (
            (record.name, record.getMessage()),
            (record.name, str(record.msg)),
            record.created,
        )
        with self._lock:
            if abs(now - self._since) > RATE_LIMIT_WINDOW:
                self._similar, self._since = Counter(), now
                self._last_seen = {
                    m: at for m, at in self._last_seen.items() if abs(now - at) < REPEAT_EXPIRY
                }
            if message in self._last_seen:
                self._last_seen[message] = now
                return False
            if self._similar[form] >= MAX_SIMILAR and not getattr(record, "always_log", False):
                return False
            self._similar[form] += 1
            if record.levelno <= logging.INFO:
                self._last_seen = {m: at for m, at in self._last_seen.items() if m[0] != record.name}
            elif not getattr(record, "always_log", False):
                self._last_seen[message] = now
            return True


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        place = record.name.partition(".")[2]
        lines = [
            ": ".join(
                filter(None, ["logferry", record.levelname.lower(), place, redact(record.getMessage())])
            )
        ]
        if record.exc_info:
            lines += redact("".join(traceback.format_exception(record.exc_info[1]))).splitlines()
        return "\n".join(map(printable, lines))


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Look up sys.stderr each time, since the progress bar replaces it.
        with suppress(OSError, AttributeError):
            sys.stderr.write(self.format(record) + "\n")


def hide_announcements() -> None:
    for handler in logging.getLogger("logferry").handlers:
        handler.addFilter(lambda record: not hasattr(record, "announcement"))


def log_to_stderr() -> None:
    handler = _StderrHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(_RepeatFilter())
    logger = logging.getLogger("logferry")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.lastResort = handler  # a plugin's own logger must not show a secret either
