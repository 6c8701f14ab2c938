"""Reads a table's rows from a CSV or JSON Lines file, allowing for the quirks of spreadsheet exports."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import logferry
from logferry import CsvDialects

ROWS_PER_BATCH = 2048
NumberedRows = tuple[Sequence[int], logferry.Batch]
"""The line number of each row, and the rows."""


class BadTable(Exception):
    pass


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[NumberedRows]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(itertools.islice(file, CsvDialects.MAX_HEADER_LINE))
            start = "".join(head).lstrip()
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or start.startswith("{"):
                yield from _json_lines(itertools.chain(head, file))
            else:
                yield from _csv(head, file, columns)
    except OSError as error:
        raise BadTable(error.strerror) from None
    except UnicodeDecodeError:
        raise BadTable('it is not UTF-8; save it as "CSV UTF-8"') from None


def _json_lines(lines: Iterable[str]) -> Iterator[NumberedRows]:
    nonblank = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while part := dict(itertools.islice(nonblank, ROWS_PER_BATCH)):
        numbers = list(part)
        rows, invalid = logferry.parse_json(
            logferry.Batch({"": line} for line in part.values()), "", keep_source=False
        )
        if invalid:
            raise BadTable(
                f"line {numbers[invalid.positions()[0]]} is not a JSON object; write one object on each line"
            )
        yield numbers, rows


def _normalized(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _column_indexes(header: list[str], column: str) -> list[int]:
    exact = [index for index, cell in enumerate(header) if cell.strip() == column]
    return exact or [index for index, cell in enumerate(header) if _normalized(cell) == _normalized(column)]


def _find_header(head: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Find the first line that names every column. Return its index, its delimiter and its cells."""
    best: list[str] = []

    def score(cells: list[str]) -> tuple[int, int]:
        return sum(1 for column in columns if _column_indexes(cells, column)), len(cells)

    for index, line in enumerate(head):
        try:
            readings = list(CsvDialects.readings([line]))
        except csv.Error as error:
            raise BadTable(f"line {index + 1}: {error}") from None
        for delimiter, cells, _ in readings:
            if score(cells)[0] == len(columns):
                return index, delimiter, cells
            best = max(best, cells, key=score)
    if not best:
        raise BadTable("it is empty; it needs at least a header line")
    missing = next(column for column in columns if not _column_indexes(best, column))
    raise BadTable(f'it has no column "{missing}"; its header seems to be: {", ".join(best)[:200]}')


def _csv(head: list[str], rest: TextIO, columns: Sequence[str]) -> Iterator[NumberedRows]:
    header_index, delimiter, header = _find_header(head, columns)
    indexes = {column: _column_indexes(header, column) for column in columns}
    for column in (column for column in columns if len(indexes[column]) > 1):
        raise BadTable(f'line {header_index + 1}: the header has two columns "{column}"; rename one')
    width = max(index for (index,) in indexes.values()) + 1
    reader = csv.reader(
        itertools.chain(head[header_index + 1 :], rest),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )

    def is_data(number: int, cells: list[str]) -> bool:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise BadTable(
                f"line {number} has more cells than the header; quote any value with {delimiter!r}"
            )
        if cells == header or not "".join(cells).strip():
            return False
        if len(cells) < width:
            raise BadTable(f"line {number} has fewer cells than the header; complete it, or remove it")
        return True

    first_line = header_index + 2
    while True:
        numbers, rows = [first_line + reader.line_num], []
        try:
            for cells in itertools.islice(reader, ROWS_PER_BATCH):
                rows.append(cells)
                numbers.append(first_line + reader.line_num)
        except csv.Error as error:
            list(map(is_data, numbers, rows))  # An earlier mistake is reported first.
            raise BadTable(f"line {numbers[-1]}: {error}; check its quotes") from None
        if not rows:
            return
        numbers.pop()
        if not _are_regular(rows, header):
            kept = list(map(is_data, numbers, rows))
            numbers, rows = list(itertools.compress(numbers, kept)), list(itertools.compress(rows, kept))
        batch = logferry.Batch(itertools.repeat({}, len(rows)))
        # Building the batch column by column costs half as much as making a dict for each row.
        for column, (index,) in indexes.items():
            batch = batch.with_values(column, [cells[index].strip() for cells in rows])
        if rows:
            yield numbers, batch


def _are_regular(rows: list[list[str]], header: list[str]) -> bool:
    """Whether all are plainly data. This is much quicker than checking them one by one."""
    if set(map(len, rows)) != {len(header)}:
        return False
    first_cells = [cells[0].strip() for cells in rows]
    return all(first_cells) and header[0].strip() not in first_cells
