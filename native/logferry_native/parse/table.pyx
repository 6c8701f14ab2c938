"""Makes events of the lines of a CSV or W3C log, with a field for each column."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from logferry_native.core.keys cimport add_key
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, is_same, keep_copy, take, to_bytes, view,
)
from logferry_native.core.rows cimport (
    TEXT, Field, Metadata, Row, Rows, Store, Value, as_value, end_row, fill_from, find_field, has_field,
    set_field, true_value, value_of,
)
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport starts_with_bom
from logferry_native.events.batch cimport Batch, derive, seal
from logferry_native.events.objects cimport from_origin, key_for, set_fields
from logferry_native.framing.line_ends cimport find_line_end
from logferry_native.parse.cells cimport (
    BROKEN, COMPLETE, CONTINUED, LENIENT, OPEN, STRICT, UNQUOTED, Cell, past_padding, split_cells, undouble_quotes,
)
from logferry_native.parse.merger cimport Merger

cdef enum:
    MAX_ROW_LINES = 10_000
    MAX_EXTRA_CELLS = 1000


cdef struct Column:
    int key
    Slice heading


@cython.final
cdef class TableReader:
    cdef Batch lines
    cdef Store store
    cdef Rows* rows
    cdef Merger merger, clock
    cdef object on_directive
    cdef bint is_w3c, has_columns, is_lf
    cdef Slice line_end
    cdef size_t max_size
    cdef Row shared  # The fields that all events have.
    cdef int message, malformed
    cdef Scratch columns, cells, scratch
    cdef size_t width
    cdef char delimiter
    cdef Py_ssize_t date_column, time_column
    cdef size_t titles_left, header_lines_left
    cdef Scratch held  # The lines of an unfinished row, as they were in the stream.
    cdef uint64_t held_offset
    cdef size_t held_lines
    cdef readonly size_t malformed_lines

    def __cinit__(
        self, Batch lines not None, origin, fields, *, Merger merger not None, bytes line_end not None,
        size_t max_size, on_directive=None,
    ):
        cdef Metadata meta
        if not line_end:
            raise ValueError("the line end is empty")
        self.store = derive(lines)
        self.rows = &self.store.rows
        self.columns, self.cells, self.scratch, self.held = Scratch(), Scratch(), Scratch(), Scratch()
        self.merger, self.max_size = merger, max_size
        self.on_directive, self.is_w3c = on_directive, on_directive is not None
        self.line_end, self.is_lf = view(line_end), line_end == b"\n"
        keep_copy(&self.rows.arena, &self.line_end)
        self.message, self.malformed = key_for(&self.rows.keys, "message"), key_for(&self.rows.keys, "malformed")
        from_origin(&self.rows.arena, origin, &meta)
        set_fields(self.rows, fields)
        end_row(self.rows, &meta)
        self.shared, self.rows.count = self.rows.items[0], 0
        self.lines = lines
        merger.bind(self.store, -1)

    def set_columns(self, names, headings, str delimiter not None, time_columns=(), Merger clock=None):
        cdef Column column
        self.check_unfinished()
        self.columns.buffer.size = self.width = 0
        self.date_column = self.time_column = -1
        for name, heading in zip(names, headings, strict=True):
            encoded = heading.encode()
            column = Column(key_for(&self.rows.keys, name), view(encoded))
            keep_copy(&self.rows.arena, &column.heading)
            append(&self.columns.buffer, &column, sizeof(column))
            self.width += 1
        if time_columns:
            if clock is None or not all(0 <= index < self.width for index in time_columns):
                raise ValueError("the time needs a clock, and columns that exist")
            self.date_column, self.time_column = time_columns[0], time_columns[-1]
        self.delimiter, self.clock, self.has_columns = ord(delimiter), clock, True

    def read(self, bytes held, uint64_t held_offset, *, size_t titles=0, size_t header_lines=0, bint flush=False):
        cdef Slice text
        cdef int message = self.lines.key_of("message"), piece = self.lines.key_of("piece")
        cdef const Row* row
        cdef const Field* field
        cdef size_t index
        self.check_unfinished()
        self.titles_left, self.header_lines_left = titles, header_lines
        if held is not None:
            text = view(held)
            keep_copy(&self.rows.arena, &text)
            self.push_lines(text, held_offset, True)
        with nogil:
            for index in range(self.lines.count):
                row = &self.lines.rows[index]
                field = find_field(row, message)
                if field and not (piece >= 0 and find_field(row, piece)):
                    self.push(value_of(field).text, row.meta.offset, True)
                    continue
                self.give_up_row()
                fill_from(self.rows, row, -1)
                self.end_malformed(row.meta.offset, row.meta.branch)
            if flush:
                self.give_up_row()
        events, self.store = seal(self.store), None
        return events, to_bytes(contents(&self.held.buffer)) if self.held_lines else None, self.held_offset

    cdef int check_unfinished(self) except -1:
        if self.store is None:
            raise ValueError("the lines have been read")
        return 0

    cdef int push_lines(self, Slice text, uint64_t offset, bint may_join) except -1 nogil:
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef const char* stop
        while True:
            stop = find_line_end(at, end - at, self.line_end)
            if not stop:
                return self.push(between(at, end), offset + (at - text.data), may_join)
            self.push(
                between(at, stop - (self.is_lf and stop > at and stop[-1] == c'\r')), offset + (at - text.data),
                may_join,
            )
            at = stop + self.line_end.size

    cdef int push(self, Slice line, uint64_t offset, bint may_join) except -1 nogil:
        cdef int outcome
        if not self.has_columns:
            return self.hold(line, offset) if may_join else self.add_text(line, offset)
        if self.titles_left:
            self.titles_left -= 1
            split_cells(&self.cells.buffer, line, self.delimiter, LENIENT)
            return self.add_text(line, offset) if self.filled_cells() else 0
        if self.header_lines_left:
            self.header_lines_left -= 1
            return 0
        if self.held_lines and self.continue_row(line, offset):
            return 0
        if starts_with_bom(line.data, line.data + line.size):  # as where files were concatenated
            line = between(line.data + 3, line.data + line.size)
            offset += 3
        if self.is_w3c:
            return self.push_w3c(line, offset, may_join)
        outcome = split_cells(&self.cells.buffer, line, self.delimiter, STRICT)
        if outcome == OPEN and may_join:
            return self.hold(line, offset)
        if outcome != COMPLETE:
            split_cells(&self.cells.buffer, line, self.delimiter, LENIENT)
            if not self.fits():
                return self.add_text(line, offset)
        return self.add_cells(line, offset)

    cdef int push_w3c(self, Slice line, uint64_t offset, bint may_join) except -1 nogil:
        cdef char delimiter = self.delimiter
        if line.size and line.data[0] == c'#':
            with gil:
                if self.on_directive(self, to_bytes(line)):
                    return 0
            return self.add_text(line, offset)
        # Exchange writes CSV, whose quoted values may span lines. IIS and CloudFront log a client's quote as it is.
        if delimiter == c',' and may_join and split_cells(&self.cells.buffer, line, delimiter, STRICT) == OPEN:
            return self.hold(line, offset)
        # CloudFront has spaces in its #Fields line, and tabs in its rows.
        if delimiter == c' ' and 2 * count_tabs(line) >= self.width > 1:
            delimiter = c'\t'
        split_cells(&self.cells.buffer, line, delimiter, LENIENT)
        if self.filled_cells() and not self.fits():
            # IIS quotes nothing, so a client can put a quote at the start of one value and the end of another.
            split_cells(&self.cells.buffer, line, delimiter, UNQUOTED)
            if not self.fits():
                return self.add_text(line, offset)
        return self.add_cells(line, offset)

    cdef int hold(self, Slice line, uint64_t offset) except -1 nogil:
        """The line ends are put back, so that each line's offset follows from its place in the text."""
        cdef Buffer* held = &self.held.buffer
        cdef int64_t gap = offset - self.held_offset - held.size
        if not self.held_lines:
            self.held_offset, held.size = offset, 0
        elif gap > 0:  # With no gap, this is the rest of a line that was flushed before its end.
            if self.is_lf and gap == 2:
                append_byte(held, c'\r')
            append(held, self.line_end.data, self.line_end.size)
            if gap > <int64_t>self.line_end.size:  # NULs that the framer skipped must not widen the next gap
                self.held_offset = offset - held.size
        self.held_lines += 1
        return append(held, line.data, line.size)

    cdef bint continue_row(self, Slice line, uint64_t offset) except -1 nogil:
        """Add the line to the held row. False if the row's open quote turns out to be a stray one."""
        cdef int outcome = split_cells(&self.cells.buffer, line, self.delimiter, CONTINUED)
        cdef Slice row
        if outcome == BROKEN or self.held_lines >= MAX_ROW_LINES or self.held.buffer.size + line.size > self.max_size:
            self.give_up_row()
            return False
        self.hold(line, offset)
        if outcome == COMPLETE:
            self.take_held(&row)
            split_cells(&self.cells.buffer, row, self.delimiter, LENIENT)
            self.add_cells(row, self.held_offset)
        return True

    cdef int give_up_row(self) except -1 nogil:
        """Read each held line as a row. None may start a longer one, or the work would be quadratic."""
        cdef Slice text
        if not self.held_lines:
            return 0
        self.take_held(&text)
        return self.push_lines(text, self.held_offset, False)

    cdef int take_held(self, Slice* text) except -1 nogil:
        text[0], self.held_lines = contents(&self.held.buffer), 0
        return keep_copy(&self.rows.arena, text)

    cdef inline size_t filled_cells(self) noexcept nogil:
        """The number of cells, less the empty ones at the end."""
        cdef size_t count = self.cells.buffer.size // sizeof(Cell)
        while count and not (<Cell*>self.cells.buffer.data)[count - 1].text.size:
            count -= 1
        return count

    cdef inline bint fits(self) noexcept nogil:
        return self.filled_cells() <= self.width <= self.cells.buffer.size // sizeof(Cell)

    cdef int add_cells(self, Slice line, uint64_t offset) except -1 nogil:
        cdef Cell* cells = <Cell*>self.cells.buffer.data
        cdef const Column* columns = <const Column*>self.columns.buffer.data
        cdef size_t count = self.cells.buffer.size // sizeof(Cell), filled = self.filled_cells(), index
        cdef size_t headings = 0
        cdef Cell* cell
        if filled > self.width + MAX_EXTRA_CELLS:
            return self.add_text(line, offset)
        for index in range(filled):
            if cells[index].has_doubled_quotes:
                undouble_quotes(&self.rows.arena, &cells[index])
            if headings == index and index < self.width and is_same(cells[index].text, columns[index].heading):
                headings += 1
        if not filled or 1 < self.width == headings == filled:  # a blank row, or the header again
            return 0
        for index in range(min(count, self.width)):
            cell = &cells[index]
            if not (self.is_w3c and is_absent(cell)):
                set_field(self.rows, columns[index].key, as_value(cell.text, TEXT))
        for index in range(self.width, filled):
            if cells[index].text.size:
                set_field(self.rows, self.extra_key(index), as_value(cells[index].text, TEXT))
        self.merger.merge(self.rows, &self.shared)
        if self.date_column >= 0 and count >= self.width:
            self.set_time(&cells[self.date_column], &cells[self.time_column])
        return self.end_event(offset, line.size)

    cdef int extra_key(self, size_t index) except -1 nogil:
        """The name of a cell beyond the header, made longer if a column has it."""
        cdef char[32] digits
        cdef Buffer* name = &self.scratch.buffer
        cdef int key
        name.size = 0
        append(name, digits, snprintf(digits, sizeof(digits), b"column_%zu", index + 1))
        while True:
            key = add_key(&self.rows.keys, contents(name))
            if not has_field(self.rows, key):
                return key
            append(name, <const char*>b"_2", 2)

    cdef int set_time(self, const Cell* date, const Cell* time) except -1 nogil:
        """`date` and `time` are the same cell if one column holds both."""
        cdef Value value = as_value(date.text, TEXT)
        cdef char* text
        if is_absent(date) or is_absent(time):
            return 0
        if date != time:
            value.text.size = date.text.size + 1 + time.text.size
            value.text.data = text = take(&self.rows.arena, value.text.size)
            memcpy(text, date.text.data, date.text.size)
            text[date.text.size] = c'T'
            memcpy(text + date.text.size + 1, time.text.data, time.text.size)
        if self.clock.read_time(self.rows, &value):
            return set_field(self.rows, self.merger.timestamp_key, value)
        self.merger.misses += 1
        return 0

    cdef int add_text(self, Slice line, uint64_t offset) except -1 nogil:
        if past_padding(line.data, line.data + line.size, 0) == line.data + line.size:
            return 0
        set_field(self.rows, self.message, as_value(line, TEXT))
        fill_from(self.rows, &self.shared, -1)
        return self.end_malformed(offset, line.size)

    cdef int end_malformed(self, uint64_t offset, uint64_t branch) except -1 nogil:
        self.malformed_lines += 1
        set_field(self.rows, self.malformed, true_value())
        return self.end_event(offset, branch)

    cdef inline int end_event(self, uint64_t offset, uint64_t branch) except -1 nogil:
        """A row's `branch` is its size, so that it has another id than a part of it that was flushed."""
        cdef Metadata meta = Metadata(self.shared.meta.stream, offset, branch, self.rows.count, 0)
        return end_row(self.rows, &meta)


cdef inline bint is_absent(const Cell* cell) noexcept nogil:
    return not cell.is_quoted and (not cell.text.size or (cell.text.size == 1 and cell.text.data[0] == c'-'))


cdef inline size_t count_tabs(Slice line) noexcept nogil:
    cdef const char* end = line.data + line.size
    cdef const char* at = find_byte(line.data, end, c'\t')
    cdef size_t count = 0
    while at < end:
        count += at[0] == c'\t'
        at += 1
    return count
