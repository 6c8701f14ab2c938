import os
import select
import sys
import threading
from contextlib import suppress

import logferry

STDOUT = 1
_write_lock = threading.Lock()  # or the lines of two such sinks could mix


class Stdout(logferry.Sink, name="stdout"):
    """Write events to standard output as NDJSON."""

    def plan(self, plan: logferry.Plan) -> None:
        with suppress(OSError):  # as systemd.exec(5) tells a service to find out
            status = os.fstat(STDOUT)
            if os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}":
                plan.writes("", "journal", "")

    def open(self, context: logferry.Context) -> None:
        if sys.stdout is None:  # its descriptor now belongs to some other file
            raise logferry.Fatal("standard output is closed")

    def send(self, batch: logferry.Batch) -> None:
        rest = memoryview(batch.to_ndjson())
        with _write_lock:
            while rest:
                try:
                    rest = rest[os.write(STDOUT, rest) :]
                except BlockingIOError:  # another process may have made it non-blocking
                    select.select([], [STDOUT], [])
                except OSError as error:
                    raise logferry.Fatal(
                        f"cannot write: {error.strerror}; the rest is kept for the next run"
                    ) from None


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Stdout]
