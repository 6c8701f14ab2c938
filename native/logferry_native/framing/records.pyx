"""The stages that a line passes through, and what the joining ones share."""

from libc.stdlib cimport free
from libc.string cimport memmove, memset

from logferry_native.core.memory cimport append, contents, keep, to_bytes, view
from logferry_native.core.rows cimport branch_off

from logferry_native.framing.progress import Join


cdef class FramingStage:
    cdef int push(self, Record* record) except -1 nogil:
        return self.next.push(record)


cdef class Joiner(FramingStage):
    """Holds at most one unfinished event for each lane."""

    def __dealloc__(self):
        for lane in range(LANES):
            free(self.lanes[lane].text.data)

    cdef int extend(self, const Record* record) except -1 nogil:
        cdef Pending* pending = &self.lanes[record.lane]
        if not pending.open:
            pending.open, pending.first, pending.begun = True, record[0], self.now
        pending.touched = self.now
        pending.lines += 1
        return append(&pending.text, record.text.data, record.text.size)

    cdef int release(self, int lane, size_t size, bint more) except -1 nogil:
        """Pass on the first `size` bytes held. With `more`, as a piece that another will follow."""
        cdef Pending* pending = &self.lanes[lane]
        cdef Record record = pending.first
        record.text.data, record.text.size = pending.text.data, size
        keep(&self.rows.arena, &record.text)
        # After a crash, an event that a timeout ended may be read again, longer or as a piece: with another id.
        record.branch = branch_off(branch_off(record.branch, size), more)
        record.piece = next_piece(&pending.in_pieces, more)
        pending.text.size -= size
        if pending.text.size:
            memmove(pending.text.data, pending.text.data + size, pending.text.size)
        pending.open = pending.text.size > 0
        pending.lines = 0
        pending.first.branch += 1  # the next piece has the same offset
        return self.next.push(&record)

    cdef int finish(self, int lane) except -1 nogil:
        if self.lanes[lane].open:
            self.release(lane, self.lanes[lane].text.size, False)
        return 0

    cdef int load(self, tuple joins) except -1:
        cdef Pending* pending
        cdef Record record
        for lane in range(LANES):
            pending = &self.lanes[lane]
            pending.open = pending.in_pieces = False
            pending.text.size = pending.lines = 0
        for join in joins:
            if join.kind != self.kind:
                continue
            if not 0 <= join.lane < LANES:
                raise ValueError(f"no lane {join.lane}")
            memset(&record, 0, sizeof(record))
            record.text, record.time, record.attrs = view(join.text), view(join.time), view(join.attrs)
            keep(&self.rows.arena, &record.time)
            keep(&self.rows.arena, &record.attrs)
            record.offset, record.branch, record.lane = join.offset, join.branch, join.lane
            self.extend(&record)
            pending = &self.lanes[record.lane]
            pending.lines, pending.in_pieces = join.lines, join.in_pieces
            pending.begun, pending.touched = join.begun, join.touched
        return 0

    cdef list unload(self):
        cdef Pending* pending
        joins = []
        for lane in range(LANES):
            pending = &self.lanes[lane]
            if pending.open:
                joins.append(Join(
                    self.kind, lane, to_bytes(contents(&pending.text)), to_bytes(pending.first.time),
                    to_bytes(pending.first.attrs), pending.first.offset, pending.first.branch,
                    pending.lines, pending.in_pieces, pending.begun, pending.touched,
                ))
        return joins
