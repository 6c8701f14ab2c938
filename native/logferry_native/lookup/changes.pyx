"""The rules for changing a table, and the journal from which it can be built again."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memset

from logferry_native.core.memory cimport append, contents, malformed, to_bytes, view
from logferry_native.core.varints cimport read_number, read_text, write_number, write_text
from logferry_native.lookup.table cimport Timing, entry_at, key_of, stored_value, timing_of

cdef int64_t BEFORE_ALL_TIME = -(1LL << 62)
cdef size_t SNAPSHOT_PART = 1 << 20


cdef int write_change(Buffer* out, const Change* change) except -1 nogil:
    write_number(out, change.operation)
    write_text(out, change.key)
    write_text(out, change.value)
    write_number(out, change.written)
    write_number(out, change.touched - change.written)
    write_number(out, change.serial)
    return write_text(out, change.event)


cdef int read_change(Slice* rest, Change* change) except -1 nogil:
    cdef uint64_t operation, written, later, serial
    read_number(rest, &operation)
    if operation > TOUCH:
        malformed()
    read_text(rest, &change.key)
    read_text(rest, &change.value)
    read_number(rest, &written)
    read_number(rest, &later)
    read_number(rest, &serial)
    change.operation, change.written, change.touched, change.serial = <Operation>operation, written, written + later, serial
    return read_text(rest, &change.event)


@cython.final
cdef class TableState:
    def __cinit__(self, int64_t ttl, size_t max_entries):
        if not 0 <= ttl < 1LL << 60:
            raise ValueError("the time to live is out of range")
        self.table, self.ttl, self.max_entries, self.journal = Table(ttl > 0), ttl, max_entries, Scratch()
        self.clock = BEFORE_ALL_TIME

    @property
    def nbytes(self):
        return self.table.entries.size - self.table.garbage

    def __len__(self):
        return self.table.count

    def replace(self, Table table not None):
        self.table = table

    def take_journal(self):
        taken = self.cleared, to_bytes(contents(&self.journal.buffer))
        self.cleared, self.journal = False, Scratch()
        return taken

    def snapshot(self):
        cdef Scratch part = Scratch()
        cdef Table table = self.table
        cdef Entry* entry
        cdef Change change
        cdef size_t index
        parts = []
        memset(&change, 0, sizeof(change))
        for index in range(table.slot_count):
            if table.slots[index].entry:
                entry = entry_at(table, table.slots[index].entry)
                change.key, change.value = key_of(table, entry), stored_value(table, entry)
                if table.timed:
                    change.written, change.touched = timing_of(entry).written, timing_of(entry).touched
                    change.serial = timing_of(entry).serial
                write_change(&part.buffer, &change)
            if part.buffer.size > SNAPSHOT_PART or index + 1 == table.slot_count:
                parts.append(to_bytes(contents(&part.buffer)))
                part.buffer.size = 0
        return parts

    def restore(self, journals, int64_t clock):
        cdef Scratch key = Scratch()
        cdef Change change
        cdef Slice rest
        for journal in journals:
            rest = view(<bytes?>journal or b"")
            while rest.size:
                read_change(&rest, &change)
                self.serial = max(self.serial, change.serial)
                self.perform(&change)
        self.clock = clock
        while self.next_expired():  # These were already reported as expired, before the state was saved.
            key.buffer.size = 0
            rest = key_of(self.table, self.next_expired())
            append(&key.buffer, rest.data, rest.size)
            self.table.remove(contents(&key.buffer))

    cdef int apply(self, const Change* asked) except -1 nogil:
        """Apply and journal an update, a delete or a clear, at the time `asked.written`.

        Returns an ApplyResult.
        """
        cdef Change change = asked[0]
        cdef Entry* old = NULL if change.operation == CLEAR else self.table.find(change.key)
        cdef bint outlived = self.ttl and change.written + self.ttl <= self.clock
        change.touched, change.event.size = change.written, 0
        if change.operation == CLEAR:
            self.cleared, self.journal.buffer.size = True, 0
            return self.table.clear()
        if self.ttl:
            if (old and change.written < timing_of(old).written) or (change.operation == PUT and outlived):
                return LATE
            if change.operation == PUT and old and old.value_size:
                change.touched, change.serial = max(change.written, timing_of(old).touched), timing_of(old).serial
            elif not outlived:  # A delete leaves a tombstone, so that older updates are rejected.
                self.serial += 1
                change.operation, change.serial = PUT, self.serial
        if change.operation == PUT and not old and self.table.count >= self.max_entries:
            return FULL
        if old or change.operation == PUT:
            write_change(&self.journal.buffer, &change)
            self.perform(&change)
        return APPLIED

    cdef int perform(self, const Change* change) except -1 nogil:
        """Change the table without checks or journaling."""
        cdef Timing timing = Timing(change.written, change.touched, change.serial, 0)
        cdef Entry* entry
        if change.operation == PUT:
            return self.table.put(change.key, change.value, &timing)
        if change.operation == REMOVE:
            return self.table.remove(change.key)
        entry = self.table.find(change.key) if change.operation == TOUCH and self.table.timed else NULL
        if entry:
            self.table.touch(entry, change.touched)
        return 0

    cdef int renew(self, Entry* entry, int64_t time) except -1 nogil:
        cdef Change change
        if self.table.timed and time > timing_of(entry).touched:
            memset(&change, 0, sizeof(change))
            change.operation, change.key, change.touched = TOUCH, key_of(self.table, entry), time
            write_change(&self.journal.buffer, &change)
            self.table.touch(entry, time)
        return 0

    cdef Entry* next_expired(self) noexcept nogil:
        cdef Entry* entry = self.table.oldest()
        return entry if entry and timing_of(entry).touched <= self.clock - self.ttl else NULL
