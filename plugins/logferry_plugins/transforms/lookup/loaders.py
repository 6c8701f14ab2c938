"""Loads whole tables from a file or a KV store, on a background thread so that events keep flowing."""

import itertools
import logging
import os
import threading
from collections.abc import Iterable

import logferry
from logferry import kernels
from logferry_plugins.transforms.lookup.options import LookupOptions
from logferry_plugins.transforms.lookup.table_files import ROWS_PER_BATCH, BadTable, read_rows

FILE_CHECK_INTERVAL = 0.3
STORE_RETRY_INTERVAL = 2.0
NETWORK_ADVICE = 'it has keys like 10.0.0.0/8; set match = "cidr" (or "exact", to take them as text)'
Signature = tuple[int, ...] | None


def load_file(options: LookupOptions) -> kernels.Table:
    """Build a table from `table_file`. Raises BadTable if the file is unreadable or invalid."""
    assert options.table_file
    table, layout = kernels.Table(), options.layout()
    for lines, rows in read_rows(
        options.table_file, list(dict.fromkeys(options.row_keys + options.row_values))
    ):
        for index, _, reason in layout.fill(table, rows, options.max_entries):
            key = ", ".join(str(rows[index].get(field)) for field in options.row_keys)
            raise BadTable(f"line {lines[index]} ({key[:100]}): {reason}")
    if layout.saw_network and options.match is None:
        raise BadTable(NETWORK_ADVICE)
    return table


def signature_of(options: LookupOptions) -> Signature:
    """Return a value that changes whenever `table_file` does, or None if the file is missing."""
    try:
        status = os.stat(options.table_file or "")
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class Loader(threading.Thread):
    def __init__(self, options: LookupOptions, log: logging.Logger) -> None:
        super().__init__(daemon=True)
        self._options, self._log = options, log
        self._tables: list[kernels.Table] = []
        self.stopping, self.attempted = threading.Event(), threading.Event()

    def take(self) -> kernels.Table | None:
        """Return the newest table, or None if none has been loaded since the last call."""
        return self._tables.pop() if self._tables else None

    def _publish(self, table: kernels.Table) -> None:
        self._tables[:] = [table]


class FileLoader(Loader):
    def __init__(self, options: LookupOptions, log: logging.Logger, loaded: Signature) -> None:
        super().__init__(options, log)
        self._loaded = loaded

    def run(self) -> None:
        seen = self._loaded
        while not self.stopping.wait(FILE_CHECK_INTERVAL):
            before, seen = seen, signature_of(self._options)
            # Load a changed file only when two checks in a row agree, as it may still be being written.
            if seen == self._loaded or seen != before:
                continue
            try:
                table = load_file(self._options)
                if signature_of(self._options) == seen:
                    self._publish(table)
            except BadTable as error:
                self._log.warning("%s: %s; the old table stays", self._options.table_file, error)
            self._loaded = seen


class StoreLoader(Loader):
    def __init__(self, options: LookupOptions, log: logging.Logger, store: logferry.KvSink) -> None:
        super().__init__(options, log)
        self._store = store

    def run(self) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                self._publish(self._load(self._store.read_rows()))
                pause = self._options.refresh
            except Exception as error:
                self._log.warning(
                    "cannot read the table of %s: %s; it is tried again", self._options.table_from, error
                )
                self._store.reread_secrets()
                pause = min(self._options.refresh, STORE_RETRY_INTERVAL)
            self.attempted.set()

    def _load(self, rows: Iterable[logferry.Event]) -> kernels.Table:
        table, layout, rest = kernels.Table(), self._options.layout(), iter(rows)
        while batch := logferry.Batch(itertools.islice(rest, ROWS_PER_BATCH)):
            # Other programs write to the store too, so skip a bad row rather than fail the whole table.
            for _, kind, reason in layout.fill(table, batch, self._options.max_entries):
                if kind == "TableFull":
                    raise BadTable(reason)
                self._log.warning("a row of %s is left out: %s", self._options.table_from, reason)
        if layout.saw_network and self._options.match is None:
            self._log.warning("%s: %s", self._options.table_from, NETWORK_ADVICE)
        return table
