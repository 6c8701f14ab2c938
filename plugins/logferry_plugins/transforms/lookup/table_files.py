"""Rows from a CSV or a JSON Lines file, as people save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import logferry

ROWS_AT_ONCE = 2048
MOST_LINES_ABOVE_THE_HEADER = 50
DELIMITERS = ",;\t|"
Numbered = tuple[Sequence[int], logferry.Batch]
"""Rows, and the line of each."""


class BadTable(Exception):
    pass


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[Numbered]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(itertools.islice(file, MOST_LINES_ABOVE_THE_HEADER))
            start = "".join(head).lstrip()
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or start.startswith("{"):
                yield from _json_lines(itertools.chain(head, file))
            else:
                yield from _csv(head, file, columns)
    except OSError as error:
        raise BadTable(error.strerror) from None
    except UnicodeDecodeError:
        raise BadTable('it is not UTF-8; save it as "CSV UTF-8"') from None


def _json_lines(lines: Iterable[str]) -> Iterator[Numbered]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while part := dict(itertools.islice(filled, ROWS_AT_ONCE)):
        numbers = list(part)
        rows, others = logferry.kernels.parse_json(
            logferry.Batch({"": line} for line in part.values()), "", keep_source=False
        )
        if others:
            raise BadTable(
                f"line {numbers[others.positions()[0]]} is not a JSON object; write one object on each line"
            )
        yield numbers, rows


def _simplified(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _places(header: list[str], column: str) -> list[int]:
    exact = [place for place, cell in enumerate(header) if cell.strip() == column]
    return exact or [place for place, cell in enumerate(header) if _simplified(cell) == _simplified(column)]


def _find_header(head: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every column, the delimiter with which it does, and its cells."""
    best: list[str] = []

    def merit(cells: list[str]) -> tuple[int, int]:
        return sum(bool(_places(cells, column)) for column in columns), len(cells)

    for index, line in enumerate(head):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error as error:
                raise BadTable(f"line {index + 1}: {error}") from None
            if merit(cells)[0] == len(columns):
                return index, delimiter, cells
            best = max(best, cells, key=merit)
    if not best:
        raise BadTable("it is empty; it needs at least a header line")
    missing = next(column for column in columns if not _places(best, column))
    raise BadTable(f'it has no column "{missing}"; its header seems to be: {", ".join(best)[:200]}')


def _csv(head: list[str], rest: TextIO, columns: Sequence[str]) -> Iterator[Numbered]:
    above, delimiter, header = _find_header(head, columns)
    places = {column: _places(header, column) for column in columns}
    for column in (column for column in columns if len(places[column]) > 1):
        raise BadTable(f'line {above + 1}: the header has two columns "{column}"; rename one')
    width = max(place for (place,) in places.values()) + 1
    reader = csv.reader(
        itertools.chain(head[above + 1 :], rest), delimiter=delimiter, skipinitialspace=True, strict=True
    )

    def rows() -> Iterator[tuple[int, list[str]]]:
        number, most = above + 2, len(header)
        try:
            for cells in reader:
                if len(cells) > most and any(cell.strip() for cell in cells[most:]):
                    raise BadTable(
                        f"line {number} has more cells than the header; quote any value with {delimiter!r}"
                    )
                if cells != header and "".join(cells).strip():
                    if len(cells) < width:
                        raise BadTable(
                            f"line {number} has fewer cells than the header; complete it, or remove it"
                        )
                    yield number, cells
                number = above + 2 + reader.line_num
        except csv.Error as error:
            raise BadTable(f"line {number}: {error}; check its quotes") from None

    numbered = rows()
    while part := dict(itertools.islice(numbered, ROWS_AT_ONCE)):
        batch = logferry.Batch(itertools.repeat({}, len(part)))
        for column, (place,) in places.items():  # by column, which costs half of what a dict a row does
            batch = batch.with_values(column, [cells[place].strip() for cells in part.values()])
        yield list(part), batch
