"""Finds a table's header. Each answer depends only on the lines, not on how they were divided among reads."""

import csv
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logferry.api.framing_state import Header
from logferry.api.tables.dialects import CsvDialects

# A number, a date or an address. A year is left out, since it often names a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+]?\d[-+\d.,:/TZ ]*(?:[AP]M|UTC|GMT)?")
_SHORT_NUMBER = re.compile(r"\d{1,9}([.,]\d+)?")
_TIME = re.compile(r"\d\d:\d\d|\d[-/]\d\d?[-/]\d|\d{10}")
_EXCEL_DELIMITER = re.compile(r'"?sep=([^\w\s"\x80-\U0010ffff]|\t)"?')
_DIRECTIVE = re.compile(r"#([A-Za-z][-\w ]*):(.*)", re.DOTALL)


class Found(NamedTuple):
    header: Header
    titles: int = 0
    """The number of lines above it."""
    lines: int = 0
    """Its own number of lines, which is 0 if the stream has rows alone."""


class _Row(NamedTuple):
    start: int
    end: int
    delimiter: str
    cells: tuple[str, ...]
    """Without the empty ones at the end."""
    padded_count: int
    """The number of cells, with the empty ones at the end: the most columns that the row can fill."""

    def fits(self, columns: int) -> bool:
        return len(self.cells) <= columns <= self.padded_count

    @property
    def column_count(self) -> int:
        """The columns that it would name as a header. A note, like `Account:,17` or `# by x, y`, has one."""
        is_note = self.cells[0].endswith(":") or self.cells[0].startswith("# ")
        return 1 if is_note else len(self.cells)

    @property
    def nonempty_count(self) -> int:
        """How many of those columns have text. A title such as `,,Details` spans three, but fills one."""
        return min(self.column_count, sum(map(bool, self.cells)))

    @property
    def has_only_names(self) -> bool:
        return not any(map(_VALUE.fullmatch, self.cells))

    @property
    def is_plainly_data(self) -> bool:
        """Distinct numbers after a name may be headings, as in `host,200,404`. No other values are."""
        values = [cell for cell in self.cells if _VALUE.fullmatch(cell)]
        are_headings = all(map(_SHORT_NUMBER.fullmatch, values)) and len(set(values)) == len(values)
        return self.cells[0] in values or not are_headings

    def resembles(self, header: Header) -> bool:
        if self.cells == header.headings:
            return True
        ours, theirs = (
            {cell.casefold() for cell in cells if cell} for cells in (self.cells, header.headings)
        )
        theirs = {name for name in theirs if not _VALUE.fullmatch(name)}  # A row may hold the same numbers.
        return 2 * len(ours & theirs) >= min(len(ours), len(theirs)) > 0

    def renames(self, header: Header) -> bool:
        """Whether it has a different name for each column, where a row would have a time or numbers."""
        is_full = len(set(self.cells) - {""}) == len(self.cells) == len(header.headings)
        is_plain = self.has_only_names and not has_values(self.cells)
        return bool(header.rows_have_values) and is_full and is_plain


class _Undecided(Exception):
    """More lines are needed."""


@functools.lru_cache(256)
def field_names(headings: tuple[str, ...]) -> tuple[str, ...]:
    """An empty heading becomes `column_3`, and the second `id` becomes `id_2`."""
    names, taken, counts = [], set(headings), dict[str, int]()
    for number, heading in enumerate(headings, 1):
        name = base = heading or f"column_{number}"
        if heading and heading not in counts:
            counts[heading] = 1
        else:
            while name in taken:
                counts[base] = counts.get(base, 1) + 1
                name = f"{base}_{counts[base]}"
        taken.add(name)
        names.append(name)
    return tuple(names)


def has_values(cells: Iterable[str]) -> bool:
    """Whether the rows of this table can be told from a header. One number may be `n/a` in the next row."""
    cells = list(cells)
    return any(map(_TIME.search, cells)) or sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > 1


def after_directive(header: Header, line: str) -> Header | None:
    """The header that holds after a line of a W3C log. None if the line is not a directive."""
    found = _DIRECTIVE.fullmatch(line)
    if not found:
        return None
    name, value = found[1].casefold(), found[2].strip()
    if name == "time format":  # Windows Firewall
        return replace(header, has_local_times=value.casefold() == "local")
    if name != "fields":
        return header
    if value.count(",") >= len(value.split()) - 1 and "," in value:  # Exchange
        return replace(header, headings=tuple(cell.strip() for cell in value.split(",")), delimiter=",")
    return replace(header, headings=tuple(value.split()), delimiter=" ")


def find_csv_header(
    lines: Sequence[str],
    delimiter: str | None,
    earlier: Header | None,
    *,
    is_all: bool,
    has_header: bool | None,
) -> Found | None:
    """None if it takes more lines to tell.

    `earlier` is the header of the file before a rotation. `has_header` is the config's word, if it has one.
    """
    is_all = is_all or len(lines) > CsvDialects.MAX_HEADER_LINE
    lines = lines[: CsvDialects.MAX_HEADER_LINE + 1]
    if not delimiter and lines and (named := _EXCEL_DELIMITER.fullmatch(lines[0])):
        found = find_csv_header(lines[1:], named[1], None, is_all=is_all, has_header=has_header)
        if found and found.titles:
            return found._replace(titles=found.titles + 1)
        return found and found._replace(lines=found.lines + 1)
    try:
        if earlier and earlier.headings and _starts_with_row_of(earlier, lines, is_all):
            return Found(earlier)
        rows = _rows(lines, delimiter, is_all)
        best, following = (next(rows, None), None) if has_header is False else _best_header(rows)
    except _Undecided:
        return None
    if best is None:
        return Found(Header(delimiter=delimiter or ",")) if len(lines) > CsvDialects.MAX_HEADER_LINE else None
    if has_header is None:
        # After a file of rows alone, a row with numbers is likelier to be one more.
        has_header = best.has_only_names if earlier else not best.is_plainly_data
    if earlier and earlier.headings and not best.resembles(earlier):
        is_another_table = best.has_only_names and following and following.fits(best.column_count)
        if not (is_another_table or best.renames(earlier)):
            return Found(earlier)
    elif not has_header and not (earlier and earlier.headings):
        return Found(Header(delimiter=best.delimiter))
    return Found(Header(best.cells, best.delimiter), best.start, best.end - best.start)


def _starts_with_row_of(header: Header, lines: Sequence[str], is_all: bool) -> bool:
    first = next(_rows(lines, header.delimiter, is_all), None)
    if first is None or first.resembles(header) or first.renames(header):
        return False
    return first.fits(len(header.headings)) or (first.column_count > 1 and not first.has_only_names)


def _best_header(rows: Iterator[_Row]) -> tuple[_Row | None, _Row | None]:
    """The first row that is not a title, and the row after it."""
    best, following = next(rows, None), None
    for row in rows:
        assert best
        # One more cell is not enough, since the first row may be a ragged one.
        is_set_apart = row.column_count > best.column_count and (
            best.column_count == 1 or row.start > best.end
        )
        if (is_set_apart or row.nonempty_count > 2 * best.nonempty_count) and row.has_only_names:
            best, following = row, None
            continue
        following = following or row
        if best.column_count > 1:
            break
    return best, following


def _rows(lines: Sequence[str], delimiter: str | None, is_all: bool) -> Iterator[_Row]:
    """Those that are not blank, each split by the delimiter of the one above, or else into the most cells."""
    # Python's csv refuses a lone CR, and before 3.11 a NUL.
    ended, start = [re.sub("[\r\0]", " ", line) + "\n" for line in lines], 0
    above: str | None = None
    while start < len(lines):
        chosen, cells, count = _reading_under(above, [*ended[start:], ""], delimiter)
        if start + count > len(lines):  # a quote is still open
            if not is_all:
                raise _Undecided
            chosen, cells, count = _widest_reading(ended[start : start + 1], delimiter)
        cells, padded_count = [cell.strip() for cell in cells], len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield _Row(start, start + count, chosen, tuple(cells), padded_count)
            # In a title such as `Sales, March`, a comma that a space always follows is only punctuation.
            above = chosen if chosen in lines[start].replace(", ", "") and padded_count > 1 else None
        start += count
    if not is_all:
        raise _Undecided


def _reading_under(above: str | None, lines: list[str], delimiter: str | None) -> tuple[str, list[str], int]:
    """`above` is the delimiter of the row above. Under the header `level;text`, a row may hold commas."""
    if above and not delimiter:
        alike = _widest_reading(lines, above)
        if len(alike[1]) > 1:
            return alike
    return _widest_reading(lines, delimiter)


def _widest_reading(lines: list[str], delimiter: str | None) -> tuple[str, list[str], int]:
    def merit(reading: tuple[str, list[str], int]) -> tuple[int, bool]:
        """A comma is the default, but it loses a tie, since it is the likeliest to be part of a name."""
        width = len(reading[1])
        return width, (reading[0] == ",") == (width < 2)

    try:
        # A wrong delimiter can open a quote that runs on, so later lines count only if the first needs them.
        if not delimiter and lines[0].count('"') % 2 == 0:
            delimiter = max(CsvDialects.readings(lines[:1]), key=merit)[0]
        return max(CsvDialects.readings(lines, delimiter), key=merit)
    except csv.Error:  # A cell is too long for a heading, so it stands as a value.
        return delimiter or ",", ["0"], 1
