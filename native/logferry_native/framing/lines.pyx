"""Bytes to events: line framing, and the stages that follow it."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcpy, memset, strlen

from logferry_native.core.keys cimport add_key
from logferry_native.core.memory cimport Slice, between, keep, take, to_bytes, view
from logferry_native.core.rows cimport (
    NESTED, TEXT, Field, Metadata, Row, Rows, Store, Value, as_field, as_value, branch_off, end_row, fill_from,
    make_room, set_field, true_value,
)
from logferry_native.core.scan cimport PADDING, find_unplain
from logferry_native.core.text cimport starts_with_bom
from logferry_native.events.batch cimport seal
from logferry_native.events.objects cimport from_origin, set_fields
from logferry_native.framing.containers cimport Containers
from logferry_native.framing.line_ends cimport find_line_end
from logferry_native.framing.multiline cimport Multiline
from logferry_native.framing.records cimport LANES, FramingStage, Joiner, Record, next_piece, piece_size
from logferry_native.framing.traces cimport Traces
from logferry_native.values.regex cimport Regex

import threading
import time

from logferry_native.framing.progress import Progress

cdef enum:
    # The limit for one batch, since a short line takes far more memory as a row than as text.
    MAX_LINES = 8192
    MIN_IN_PLACE = 2 * PADDING
    # JSON escapes can make a container runtime's record six times its text, and it must be read whole.
    MAX_CONTAINER_RECORD = 1 << 20


cdef extern from *:
    """
    /* Padded, as every value is. */
    static const char lf_piece_names[4][8 + LF_PADDING] = {"", "first", "middle", "last"};
    static const char lf_lane_names[3][8 + LF_PADDING] = {"", "stdout", "stderr"};
    """
    const char* PIECE_NAMES "lf_piece_names" [4]
    const char* LANE_NAMES "lf_lane_names" [3]


@cython.final
@cython.internal
cdef class Emitter(FramingStage):
    """The last stage, which makes the rows."""

    # The template of every row: an empty `message`, then the fields that all events share.
    cdef Row empty_line
    cdef size_t bare_sizes  # Rows.bare_sizes for the template.
    cdef int piece, stream, timestamp, attrs, malformed  # keys, or -1 until an event has the field

    cdef int prepare(self, origin, fields) except -1:
        cdef Rows* rows = self.rows
        cdef Metadata meta
        self.piece = self.stream = self.timestamp = self.attrs = self.malformed = -1
        from_origin(&rows.arena, origin, &meta)
        set_fields(rows, {"message": "", **fields})
        set_field(rows, rows.fields[0].key, as_value(between(NULL, NULL), TEXT))
        for index in range(1, rows.field_count):
            note_if_plain(&rows.fields[index])
        self.bare_sizes = rows.bare_sizes
        end_row(rows, &meta)
        self.empty_line, rows.count = rows.items[0], 0
        return 0

    cdef inline int push_line(self, Slice text, uint64_t offset) except -1 nogil:
        """The fast path of `push`, for a record that has only text."""
        cdef Rows* rows = self.rows
        cdef const Field* shared = self.empty_line.fields
        cdef size_t count = self.empty_line.count, index
        cdef Metadata meta = Metadata(self.empty_line.meta.stream, offset, 0, rows.count, 0)
        make_room(rows, count)
        rows.fields[0] = as_field(shared[0].key, text, TEXT, False)
        for index in range(1, count):
            rows.fields[index] = shared[index]
        rows.field_count, rows.bare_sizes = count, self.bare_sizes + text.size
        return end_row(rows, &meta)

    cdef int push(self, Record* record) except -1 nogil:
        cdef Metadata meta = Metadata(self.empty_line.meta.stream, record.offset, record.branch, self.rows.count, 0)
        set_field(self.rows, self.empty_line.fields[0].key, as_value(record.text, TEXT))
        if record.piece:
            self.add(&self.piece, b"piece", as_value(slice_of(PIECE_NAMES[<int>record.piece]), TEXT))
        if record.malformed:
            self.add(&self.malformed, b"malformed", true_value())
        if record.lane:
            self.add(&self.stream, b"stream", as_value(slice_of(LANE_NAMES[record.lane]), TEXT))
            self.add(&self.timestamp, b"timestamp", as_value(record.time, TEXT))
        if record.attrs.size:
            self.add(&self.attrs, b"attrs", as_value(record.attrs, NESTED))
        fill_from(self.rows, &self.empty_line, -1)
        return end_row(self.rows, &meta)

    cdef inline int add(self, int* key, const char* name, Value value) except -1 nogil:
        if key[0] < 0:
            key[0] = add_key(&self.rows.keys, slice_of(name))
        return set_field(self.rows, key[0], value)


cdef inline Slice slice_of(const char* text) noexcept nogil:
    return between(text, text + strlen(text))


cdef inline void note_if_plain(Field* field) noexcept:
    cdef const char* end = field.data + field.size
    field.plain = field.kind == TEXT and find_unplain(field.data, end) == end


cdef Slice usable_in_place(Slice text, char line_end) noexcept:
    """The whole lines that need no copy.

    The first line may continue held text, and the last ones lack padding.
    """
    cdef const char* first = <const char*>memchr(text.data, line_end, text.size)
    cdef const char* last
    if not first or text.size < MIN_IN_PLACE:
        return between(text.data, text.data)
    last = text.data + text.size - PADDING
    while last > first + 1 and last[-1] != line_end:
        last -= 1
    return between(first + 1, max(last, first + 1))


@cython.final
cdef class Framer:
    cdef object lock
    cdef size_t max_line
    cdef bytes line_end_bytes
    cdef Slice line_end
    cdef bint drops_cr, skips_nuls
    cdef FramingStage first
    cdef Joiner containers, multiline, traces
    cdef Emitter emitter
    # The stream's Progress, unpacked for the length of a call.
    cdef const char* at
    cdef const char* end
    cdef uint64_t offset
    cdef int lines_left
    cdef bint backlog, in_pieces, cut_short

    def __cinit__(
        self, size_t max_line, *, str format="lines", str start=None, str continues=None,
        str preamble=None, bint traces=False, size_t max_lines=1000, bytes line_end not None=b"\n",
    ):
        if not 4 <= max_line <= 1 << 30 or format not in ("lines", "cri", "docker"):
            raise ValueError(f"cannot frame {format!r} with lines of up to {max_line} bytes")
        if not line_end:
            raise ValueError("the line end is empty")
        self.line_end_bytes, self.line_end = line_end, view(line_end)
        self.drops_cr, self.skips_nuls = line_end == b"\n", len(line_end) == 1 or line_end[0] != 0
        pattern = continues if start is None else start
        self.lock = threading.Lock()
        # All joiners always exist, to flush what was held under an earlier config.
        self.first = self.emitter = Emitter()
        self.multiline = Multiline(
            None if pattern is None else Regex(pattern), start is not None,
            None if preamble is None else Regex(preamble), max_lines, max_line,
        )
        self.multiline.next = self.first
        if pattern is not None:
            self.first = self.multiline
        self.traces = Traces(max_lines, max_line)
        self.traces.next = self.emitter
        if traces:
            self.first = self.traces
        self.containers = Containers(format == "docker", max_line)
        self.containers.next = self.first
        self.max_line = max_line
        if format != "lines":
            self.first = self.containers
            self.max_line = max(max_line, <size_t>MAX_CONTAINER_RECORD)

    def feed(self, progress, data not None, origin, fields):
        cdef bytes whole = bytes(data)
        cdef Slice text = view(whole)
        cdef bint is_copied = self.line_end.size > 1 or self.line_end_bytes in progress.text
        cdef Slice middle = between(text.data, text.data) if is_copied else usable_in_place(text, self.line_end.data[0])
        cdef Slice tail = between(middle.data + middle.size, text.data + text.size)
        cdef Store store
        with self.lock:
            store = self.load(progress, text.data, middle.data - text.data if middle.size else text.size, origin, fields)
            store.borrowed = whole if middle.size else None
            with nogil:
                self.split()
                if middle.size:
                    self.at, self.end = middle.data, tail.data
                    self.split()
                    if self.backlog:
                        self.end += tail.size
                    else:
                        keep(&store.rows.arena, &tail)
                        self.at, self.end = tail.data, tail.data + tail.size
                        self.split()
            return seal(store), self.unload()

    def flush(self, progress, origin, fields, *, bint line=True, joins=None):
        with self.lock:
            store = self.load(progress, NULL, 0, origin, fields)
            if progress.backlog:
                raise ValueError("feed the backlog before a flush")
            if line and self.at < self.end:
                # After a crash the line may be read again, longer. So its id depends on where it ends.
                self.emit_line(self.end, branch_off(0, self.offset + (self.end - self.at)))
                self.cut_short = True
            for joiner in (self.containers, self.multiline, self.traces):
                for lane in range(LANES):
                    if joins is None or any(
                        join.kind == (<Joiner>joiner).kind and join.lane == lane for join in joins
                    ):
                        (<Joiner>joiner).finish(lane)
            return seal(store), self.unload()

    cdef Store load(self, progress, const char* data, size_t size, origin, fields):
        cdef Store store = Store()
        cdef double now = time.monotonic()
        cdef bytes held = bytes(progress.text)
        cdef char* text = take(&store.rows.arena, len(held) + size)
        cdef FramingStage stage
        memcpy(text, view(held).data, len(held))
        if size:
            memcpy(text + len(held), data, size)
        self.at, self.end = text, text + len(held) + size
        self.offset, self.backlog, self.lines_left = progress.offset, False, MAX_LINES
        self.in_pieces, self.cut_short = progress.in_pieces, progress.cut_short
        for stage in (self.containers, self.multiline, self.traces, self.emitter):
            stage.rows, stage.now = &store.rows, now
        self.emitter.prepare(origin, fields)
        self.containers.load(progress.joins)
        self.multiline.load(progress.joins)
        self.traces.load(progress.joins)
        return store

    cdef object unload(self):
        return Progress(
            self.offset, to_bytes(between(self.at, self.end)), self.backlog, self.in_pieces, self.cut_short,
            (*self.containers.unload(), *self.multiline.unload(), *self.traces.unload()),
        )

    cdef inline void advance(self, size_t size) noexcept nogil:
        self.at += size
        self.offset += size

    cdef inline int emit(self, size_t size, bint more, uint64_t branch) except -1 nogil:
        cdef Record record
        memset(&record, 0, sizeof(record))
        record.text = between(self.at, self.at + size)
        record.offset, record.branch = self.offset, branch
        record.piece = next_piece(&self.in_pieces, more)
        self.advance(size)
        self.cut_short = False
        return self.first.push(&record)

    cdef inline int emit_line(self, const char* line_end, uint64_t branch) except -1 nogil:
        cdef const char* text_end = line_end - (self.drops_cr and line_end > self.at and line_end[-1] == c'\r')
        while <size_t>(text_end - self.at) > self.max_line:
            self.emit(piece_size(self.at, self.max_line), True, 0)
        if text_end > self.at or not self.cut_short:
            self.emit(text_end - self.at, False, branch)
        self.cut_short = False
        self.advance(line_end - self.at)
        return 0

    cdef inline int emit_lines_fast(self) except -1 nogil:
        """Emit lines until one is unfinished, is too long or starts with a NUL.

        Use it only when no stage joins lines, and the line end is one byte.
        """
        cdef const char* at = self.at
        cdef const char* newline
        cdef char line_end = self.line_end.data[0]
        cdef bint drops_cr = self.drops_cr
        while self.lines_left:
            newline = <const char*>memchr(at, line_end, min(<size_t>(self.end - at), self.max_line))
            if not newline or at[0] == 0:
                break
            self.lines_left -= 1
            self.emitter.push_line(
                between(at, newline - (newline > at and newline[-1] == c'\r' and drops_cr)),
                self.offset + (at - self.at),
            )
            at = newline + 1
        self.advance(at - self.at)
        return 0

    cdef int split(self) except -1 nogil:
        cdef const char* newline
        if self.offset == 0 and starts_with_bom(self.at, self.end):
            self.advance(3)
        while self.lines_left:
            if self.first is self.emitter and self.line_end.size == 1 and not self.in_pieces and not self.cut_short:
                self.emit_lines_fast()
                if not self.lines_left:
                    break
            # A process that keeps writing at its old offset after a truncation leaves NULs at the file's
            # start.
            while self.skips_nuls and not self.in_pieces and self.at < self.end and self.at[0] == 0:
                self.advance(1)
            newline = find_line_end(self.at, self.end - self.at, self.line_end)
            if not newline:
                # The extra bytes may be the CR of a CRLF, or the start of a longer line end.
                while <size_t>(self.end - self.at) > self.max_line + self.line_end.size:
                    self.emit(piece_size(self.at, self.max_line), True, 0)
                return 0
            self.lines_left -= 1
            self.emit_line(newline, 0)
            self.advance(self.line_end.size)
        self.backlog = self.at < self.end
        return 0
