import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import msgspec
import xxhash

import logferry
from logferry import Option, Problem

READ_SIZE = 1 << 20
MAX_BATCH_AGE, STOP_CHECK_INTERVAL, RESTART_DELAY = 0.1, 0.5, 2.0
SAMPLED_ENTRIES = 1000
SEVERAL_MACHINES_ERROR = (
    "the directory holds the journals of several machines, and one cursor would skip the entries that come "
    'late; give each machine a source, with matches = ["_HOSTNAME=NAME"]'
)
_RENAMED = {"MESSAGE": "message", "_HOSTNAME": "host", "SYSLOG_IDENTIFIER": "app", "_PID": "pid"}
_RENAMED |= {"_SYSTEMD_UNIT": "unit"}


class Journald(logferry.Source, name="journald"):
    """Read the systemd journal through `journalctl`."""

    auto_timestamp = False

    units: Annotated[
        tuple[str, ...], Option("Read only these systemd units, written as for `journalctl --unit`.")
    ] = ()
    matches: Annotated[
        tuple[str, ...], Option("Read only entries that match these filters, like `_TRANSPORT=kernel`.")
    ] = ()
    directory: Annotated[
        Path | None, Option("Read the journal files in this directory instead of the system journal.")
    ] = None
    start_at: Annotated[
        Literal["beginning", "end"], Option("`end` skips the entries that exist at the source's first start.")
    ] = "beginning"

    def check(self) -> Iterator[Problem]:
        if not all(unit.strip() and "\0" not in unit for unit in self.units):
            yield Problem("units", "a unit's name cannot be empty or hold a NUL")
        for match in self.matches:
            field, equals, _ = match.partition("=")
            if match != "+" and not (
                equals and field.isidentifier() and field.isupper() and "\0" not in match
            ):
                yield Problem(
                    "matches", f'cannot read "{match}"; write FIELD=value, with the field in capitals'
                )

    def plan(self, plan: logferry.Plan) -> None:
        if not (self.units or self.matches or self.directory):
            plan.reads("journal", lambda place: True)

    def sample(self, context: logferry.Context, data: bytes | None) -> logferry.Batch:
        if data is None:
            command = self._command(f"--lines={SAMPLED_ENTRIES}")
            data = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
        return _batch(_entries(data.split(b"\n")))

    def open(self, context: logferry.Context) -> None:
        saved = context.load()
        self._context, self._cursor = context, saved.get("cursor")
        self._machines: set[str] = set()
        command = [_journalctl(), f"--directory={self.directory}", "--field=_MACHINE_ID"]
        if self.directory:
            listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if listing.returncode:
                raise logferry.Fatal(f"journalctl: {listing.stderr.strip()}; check directory")
            if self._mixes_machines(listing.stdout.split()):
                raise logferry.Fatal(SEVERAL_MACHINES_ERROR)
        if self.start_at == "end" and not saved and context.state_lost_since is None:
            self._cursor = self._last_cursor()
        elif not self._cursor and (self.start_at == "beginning" or not saved):
            self._announce_whole_journal()

    def run(self, feed: logferry.Feed) -> None:
        # An empty journal gives no cursor, and the next start must still know that it is not the first.
        self._context.save("started", True)
        self._context.save("cursor", self._cursor)
        feed.emit([], on_commit=lambda: None)  # the callback asks for a commit at once
        # --follow reads only the current boot, so first catch up with a run without it.
        follow = False
        while not feed.stopping:
            # A file in memory never blocks journalctl, as a full pipe would, and needs no writable folder.
            with open(os.memfd_create("journalctl-stderr"), "r+b") as stderr:
                status = self._read(feed, stderr, follow=follow)
                message = self._log_stderr(stderr)
            exit_message = f"journalctl ended with status {status}"
            if message:
                exit_message += f" ({message})"
            if feed.once and status:
                raise logferry.Fatal(exit_message)
            if feed.once or feed.stopping:
                return
            if status or follow:
                self._context.log.warning("%s, and is started again", exit_message)
                feed.wait(RESTART_DELAY)
            follow = not status and not follow

    def _last_cursor(self) -> str | None:
        """Return the cursor of the newest entry that passes the filters, if there is one."""
        result = subprocess.run(self._command("--lines=1"), stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode:
            reason = result.stderr.decode(errors="replace").strip()
            self._context.log.warning("cannot find the journal's end, so nothing is skipped: %s", reason)
        entries = _entries(result.stdout.split(b"\n"))
        return entries[-1].get("__CURSOR") if entries else None

    def _announce_whole_journal(self) -> None:
        command = [
            _journalctl(),
            "--disk-usage",
            *([f"--directory={self.directory}"] if self.directory else []),
        ]
        usage = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
        what = "the whole journal"
        if size := re.search(rb"take up ([\d.]+[A-Z]?)", usage):
            what += f" ({size[1].decode()} on disk)"
        if self.units or self.matches:
            what = f"every matching entry of {what}"
        if self._context.state_lost_since is None:
            advice = (
                "renamed_from keeps the cursor of a renamed source, "
                'and start_at = "end" skips old entries at a first start'
            )
        else:
            advice = "its saved state was lost, so neither renamed_from nor start_at can prevent that"
        self._context.announce(f"it has no cursor, so it will send {what}; {advice}")

    def _mixes_machines(self, machines: Iterable[str]) -> bool:
        """Record these machine ids, and return whether this source reads more than one machine's entries."""
        self._machines.update(machines)
        picks_one = any(match.startswith(("_MACHINE_ID=", "_HOSTNAME=")) for match in self.matches)
        return self.directory is not None and len(self._machines) > 1 and not picks_one

    def _command(self, *options: str) -> list[str]:
        command = [_journalctl(), "--output=json", "--all", "--no-pager", *options]
        # The journal's machine may reboot while it is followed. Some versions of journalctl need --merge to
        # read on past that, and others --boot=all.
        if self.directory:
            command += [f"--directory={self.directory}", "--merge", "--boot=all"]
        return [*command, *(f"--unit={unit}" for unit in self.units), "--", *self.matches]

    def _read(self, feed: logferry.Feed, stderr: IO[bytes], *, follow: bool) -> int:
        """Run journalctl once, emit its entries, and return its exit status."""
        options = ["--no-tail"]
        if follow:
            options.append("--follow")
        if self._cursor:
            # --after-cursor would skip an unread entry if the cursor's own entry is gone or filtered out. So
            # use --cursor, and let _emit drop the repeated entry.
            options.append(f"--cursor={self._cursor}")
        with subprocess.Popen(
            self._command(*options),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,  # so that Ctrl-C in the terminal does not reach journalctl
        ) as child:
            assert child.stdout
            try:
                for lines in _lines(child.stdout.fileno(), feed):
                    self._emit(feed, _entries(lines))
                    self._log_stderr(stderr)
                return 0 if feed.stopping else child.wait()
            finally:
                child.kill()

    def _emit(self, feed: logferry.Feed, entries: list[logferry.Event]) -> None:
        if entries and entries[0].get("__CURSOR") == self._cursor:
            del entries[0]
        if self._mixes_machines(str(entry["_MACHINE_ID"]) for entry in entries if "_MACHINE_ID" in entry):
            self._context.log.error("%s", SEVERAL_MACHINES_ERROR)
        if entries:
            self._cursor = entries[-1].get("__CURSOR", self._cursor)
            self._context.save("cursor", self._cursor)
            feed.emit(_batch(entries))

    def _log_stderr(self, stderr: IO[bytes]) -> str:
        """Log, clear and return what journalctl wrote to stderr, such as a warning about permissions."""
        message = " ".join(os.pread(stderr.fileno(), 1000, 0).decode(errors="replace").split())
        if message:
            self._context.log.warning("journalctl: %s", message)
            stderr.truncate(0)
            stderr.seek(0)
        return message


def _journalctl() -> str:
    program = shutil.which("journalctl")
    if program is None:
        raise logferry.Fatal("there is no journalctl on the PATH; install systemd")
    return program


def _lines(descriptor: int, feed: logferry.Feed) -> Iterator[list[bytes]]:
    """Yield batches of complete lines. While idle it yields empty ones, so the caller can check stderr."""
    buffer, ended = bytearray(), False
    while not ended and not feed.stopping:
        deadline, size = time.monotonic() + STOP_CHECK_INTERVAL, 0
        while size < READ_SIZE and (left := deadline - time.monotonic()) > 0:
            if not select.select([descriptor], [], [], left)[0]:
                break
            data = os.read(descriptor, READ_SIZE)
            if ended := not data:
                break
            buffer += data
            deadline, size = min(deadline, time.monotonic() + MAX_BATCH_AGE), size + len(data)
        *lines, buffer = buffer.split(b"\n") if size else [buffer]
        yield list(map(bytes, lines))


def _entries(lines: list[bytes]) -> list[logferry.Event]:
    """Parse journalctl's JSON lines, skipping notices such as "-- No entries --"."""
    texts = (line.decode(errors="replace") for line in lines if line.startswith(b"{"))
    entries = []
    for text in texts:
        try:
            entries.append(msgspec.json.decode(text))
        except msgspec.DecodeError:
            entries.append({"MESSAGE": text, "malformed": True})
    return entries


def _batch(entries: list[logferry.Event]) -> logferry.Batch:
    now = time.time_ns()
    # The event's id is derived from the cursor, so an entry that is read again gets the same id.
    cursors = [str(entry.get("__CURSOR") or os.urandom(16)).encode() for entry in entries]
    origins = [logferry.Origin(xxhash.xxh3_128_digest(cursor), 0, "journal", now) for cursor in cursors]
    return logferry.Batch((_event(entry, now) for entry in entries), origins)


def _event(entry: logferry.Event, now: int) -> logferry.Event:
    event = {
        _RENAMED.get(name, name): _value(value) if type(value) is list else value
        for name, value in entry.items()
        if not name.startswith("__")
    }
    with suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
        micros = int(entry["__REALTIME_TIMESTAMP"])
        event["timestamp"] = f"{logferry.format_timestamp(micros * 1000)[:-1]}{micros % 1000:03}Z"
    if "timestamp" not in event:
        event["timestamp"] = logferry.format_timestamp(now)
    for old, new, names in (
        ("PRIORITY", "severity", logferry.SEVERITIES),
        ("SYSLOG_FACILITY", "facility", logferry.FACILITIES),
    ):
        number = event.get(old)
        if isinstance(number, str) and len(number) <= 2 and number.isdecimal() and int(number) < len(names):
            event[new] = names[int(event.pop(old))]
    return event


def _value(items: list[Any]) -> Any:
    """Decode a field that journalctl printed as a list.

    Text with control characters, such as colour codes, is a list of bytes. A repeated field is a list of its
    values.
    """
    with suppress(TypeError, ValueError):
        return bytes(items).decode(errors="replace")
    return [_value(item) if isinstance(item, list) else item for item in items]


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Journald]
