import os
import select
import sys
import threading
from contextlib import suppress

import logferry

STDOUT = 1
_write_lock = threading.Lock()  # keeps two stdout sinks from interleaving their lines


class Stdout(logferry.Sink, name="stdout"):
    """Write events to standard output as NDJSON."""

    def plan(self, plan: logferry.Plan) -> None:
        # Detect whether standard output goes to the journal, in the way that systemd.exec(5) describes.
        with suppress(OSError):
            status = os.fstat(STDOUT)
            if os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}":
                plan.writes("", "journal", "")

    def open(self, context: logferry.Context) -> None:
        # Standard output was closed at start-up, so descriptor 1 may now belong to another file.
        if sys.stdout is None:
            raise logferry.Fatal("standard output is closed")

    def send(self, batch: logferry.Batch) -> None:
        rest = memoryview(batch.to_ndjson())
        with _write_lock:
            while rest:
                try:
                    rest = rest[os.write(STDOUT, rest) :]
                except BlockingIOError:
                    # Another process that shares the descriptor may have made it non-blocking.
                    select.select([], [STDOUT], [])
                except OSError as error:
                    raise logferry.Fatal(
                        f"cannot write: {error.strerror}; the rest is kept for the next run"
                    ) from None


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Stdout]
