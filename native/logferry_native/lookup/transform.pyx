"""The kernel of the `lookup` transform: its ports, its clock and its transactions."""

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from logferry_native.core.memory cimport Scratch, Slice, append, between, contents, take, to_bytes, view
from logferry_native.core.rows cimport (
    TEXT, Field, Metadata, Row, Rows, Store, Value, add_row, as_value, branch_off, end_row, fill_from,
    find_field, grow_rows, has_field, input_port_of, set_field, value_of,
)
from logferry_native.core.scan cimport prefetch
from logferry_native.encode.spool cimport pack_rows, zeroed_numbers
from logferry_native.events.batch cimport Batch, derive, pick_from, seal
from logferry_native.events.objects cimport from_python
from logferry_native.lookup.changes cimport (
    CLEAR, FULL, LATE, PUT, REMOVE, Change, TableState, read_change, write_change,
)
from logferry_native.lookup.layout cimport (
    BAD_TIME, FAULTY_TRANSACTION, FUTURE_TIME, NO_FAULT, NO_KEY, SECOND_BEGIN, STRAY_END, TABLE_FULL,
    TWO_VALUES, Columns, Layout, next_value,
)
from logferry_native.lookup.table cimport (
    UNHASHED, Entry, Slot, Table, entry_at, key_of, stored_value, timing_of,
)
from logferry_native.values.datum cimport Datum, load
from logferry_native.values.timestamps cimport Timestamp, put_timestamp, read_timestamp

import time

from logferry_native.encode.spool import unpack
from logferry_native.lookup.layout import FAULTS as _FAULTS

cdef enum InputPort:  # The values of input_port_of for the events that `run` is given.
    BEGIN
    CLEAR_PORT
    UPDATE
    DELETE
    END
    IN

cdef enum Transaction:  # The saved state holds these numbers, so never change them.
    NONE = 0
    OPEN = 1
    SPOILED = 2  # it had a faulty row
    ABANDONED = 3  # it was idle for too long, which has been reported

cdef enum OutputPort:
    OUT
    DISCARDED
    EXPIRED
    LATE_EVENTS
    ERRORS
    LATE_ROWS
    FAULTY_ROWS  # The faulty rows unchanged. The next output has them with their errors added.
    FAULTY_ROWS_EXPLAINED
    WAITING
    OUTPUTS

cdef enum FieldName:
    TIME
    ROW_TIME
    ERROR
    EXCEPTION
    KEY
    VALUE
    EXPIRED_AT

cdef enum:
    AHEAD = 4  # The rows between two stages of prefetch_ahead.
    HASHES = 4 * AHEAD

cdef int64_t DAY = 86_400_000


@cython.final
cdef class Lookup:
    cdef TableState state
    cdef Layout layout
    cdef Columns event_keys, output_fields, names
    cdef bint overwrite, renews
    cdef int64_t lateness
    cdef public int transaction
    cdef public bint has_committed
    cdef Scratch staged, scratch, numbers
    cdef size_t staged_count, staged_taken
    cdef bint staged_anew
    cdef list late_staged
    # While a call lasts:
    cdef Store store  # Holds every key. The outputs share its keys and its arena.
    cdef Rows* outputs[<int>OUTPUTS]
    cdef Value[<int>TWO_VALUES + 1] kinds, reasons
    cdef uint32_t* key_numbers
    cdef int64_t latest
    cdef int64_t[HASHES] hashes  # A ring of the hashes of the next rows' keys.

    def __cinit__(
        self, TableState state not None, Layout layout not None, key_fields, output_fields, *,
        str timestamp_field not None="", str row_timestamp_field not None="", bint overwrite=False,
        bint renew=False, int64_t lateness=0,
    ):
        self.state, self.layout, self.overwrite, self.renews = state, layout, overwrite, renew
        self.event_keys, self.output_fields, self.lateness = Columns(key_fields), Columns(output_fields), lateness
        self.names = Columns([timestamp_field, row_timestamp_field, "error", "exception", "key", "value", "expired_at"])
        self.staged, self.scratch, self.numbers = Scratch(), Scratch(), Scratch()
        if self.output_fields.count != layout.row_values.count or not 0 <= lateness < 1LL << 60:
            raise ValueError("each value needs an output field, and lateness must be in range")

    def run(self, Batch batch not None, bint wait=False):
        cdef size_t index = 0, early
        self.bind(batch)
        frame = seal(self.store)
        stores = [pick_from(frame) for _ in range(OUTPUTS)]
        for output, store in enumerate(stores):
            self.outputs[output] = &(<Store>store).rows
        grow_rows(self.outputs[<int>OUT], batch.count)
        self.late_staged = []
        with nogil:
            for early in range(2 * AHEAD):
                self.prefetch_ahead(batch.rows, batch.count, early)
            while index < batch.count and not (wait and self.has_committed):
                self.prefetch_ahead(batch.rows, batch.count, index + 2 * AHEAD)
                if input_port_of(&batch.rows[index]) < IN:
                    self.feed(&batch.rows[index])
                elif wait:
                    add_row(self.outputs[<int>WAITING], &batch.rows[index])
                else:
                    self.look_up(&batch.rows[index], self.hashes[index % HASHES])
                index += 1
        self.store = None
        return [seal(store) for store in stores], self.late_staged, index

    def take_staged(self):
        taken = self.staged_anew, self.untaken()
        self.staged_anew, self.staged_taken = False, self.staged.buffer.size
        return taken

    cdef bytes untaken(self):
        if self.staged.buffer.size == self.staged_taken:
            return b""
        return self.staged.buffer.data[self.staged_taken:self.staged.buffer.size]

    def restore_staged(self, parts):
        cdef Change change
        cdef Slice rest
        for part in parts:
            rest = view(<bytes?>part or b"")
            append(&self.staged.buffer, rest.data, rest.size)
            while rest.size:
                read_change(&rest, &change)
                self.staged_count += 1
        self.staged_taken = self.staged.buffer.size

    def abandon(self):
        self.restart_staging(ABANDONED)

    cdef int bind(self, Batch batch) except -1:
        self.store = derive(batch)
        for columns in (self.event_keys, self.output_fields, self.names, self.layout.row_keys, self.layout.row_values):
            (<Columns>columns).bind(self.store)
        memset(self.kinds, 0, sizeof(self.kinds))
        self.key_numbers = zeroed_numbers(&self.numbers.buffer, self.store.keys)
        self.latest = time.time_ns() // 1_000_000 + DAY
        return 0

    cdef inline int emit(self, OutputPort output, const Metadata* meta) except -1 nogil:
        """End the row under construction, and move it to `output`."""
        cdef Rows* rows = &self.store.rows
        end_row(rows, meta)
        rows.count -= 1
        return add_row(self.outputs[<int>output], &rows.items[rows.count])

    cdef int report(self, const Row* row, int fault) except -1 nogil:
        if not self.kinds[fault].text.data:
            with gil:
                from_python(&self.store.rows.arena, _FAULTS[fault][0], &self.kinds[fault])
                from_python(&self.store.rows.arena, _FAULTS[fault][1], &self.reasons[fault])
        fill_from(&self.store.rows, row, -1)
        set_field(&self.store.rows, self.names.keys[<int>ERROR], self.reasons[fault])
        set_field(&self.store.rows, self.names.keys[<int>EXCEPTION], self.kinds[fault])
        if input_port_of(row) >= IN:
            return self.emit(ERRORS, &row.meta)
        add_row(self.outputs[<int>FAULTY_ROWS], row)
        return self.emit(FAULTY_ROWS_EXPLAINED, &row.meta)

    cdef int read_time(self, const Row* row, FieldName name, int64_t* millis) noexcept nogil:
        cdef const Field* field
        cdef Timestamp timestamp
        cdef Datum datum
        millis[0] = 0
        if not self.state.ttl:
            return NO_FAULT
        field = find_field(row, self.names.keys[<int>name])
        if not field:
            return BAD_TIME
        load(value_of(field), &datum)
        if not read_timestamp(&datum, &timestamp):
            return BAD_TIME
        millis[0] = 1000 * timestamp.seconds + timestamp.nanos // 1_000_000
        return FUTURE_TIME if millis[0] > self.latest else NO_FAULT

    # The `in` port

    cdef inline int64_t prefetch_slot(self, const Row* row) except -2 nogil:
        """Prefetch the slot of the row's key. Returns the key's hash, or UNHASHED."""
        cdef int64_t hash
        if self.layout.networks or self.layout.read_key(row, self.event_keys) != NO_FAULT:
            return UNHASHED
        hash = self.state.table.hash_of(contents(&self.layout.key.buffer))
        prefetch(&self.state.table.slots[hash & (self.state.table.slot_count - 1)])
        return hash

    cdef inline void prefetch_entry(self, int64_t hash) noexcept nogil:
        cdef const Slot* slots = self.state.table.slots
        cdef size_t mask = self.state.table.slot_count - 1, at = hash & mask
        if hash != UNHASHED:
            while slots[at].entry and slots[at].hash != hash:
                at = (at + 1) & mask
            prefetch(entry_at(self.state.table, slots[at].entry))
            prefetch(entry_at(self.state.table, slots[at].entry) + 6)  # The copy of a value reads past its end.

    cdef inline int prefetch_ahead(self, const Row* rows, size_t count, size_t index) except -1 nogil:
        """Prefetch the key, the slot and the entry of upcoming rows, in stages, since a large table misses
        the cache.
        """
        cdef const Field* field
        if index + AHEAD < count:
            field = find_field(&rows[index + AHEAD], self.event_keys.keys[0])
            if field:
                prefetch(field.data)
        if index < count:
            self.hashes[index % HASHES] = self.prefetch_slot(&rows[index])
        if AHEAD <= index < count + AHEAD:
            self.prefetch_entry(self.hashes[(index - AHEAD) % HASHES])
        return 0

    cdef int look_up(self, const Row* row, int64_t hash) except -1 nogil:
        cdef Rows* rows = &self.store.rows
        cdef int64_t now
        cdef int key_fault = self.layout.read_key(row, self.event_keys)
        cdef int fault = self.read_time(row, TIME, &now) or (NO_FAULT if key_fault == NO_KEY else key_fault)
        cdef Entry* entry
        cdef size_t index
        cdef Slice stored
        cdef Value value
        if fault:
            return self.report(row, fault)
        if self.state.ttl:
            if now < self.state.clock - self.lateness:
                return add_row(self.outputs[<int>LATE_EVENTS], row)
            self.state.clock = max(self.state.clock, now)
            self.expire(&row.meta)
        entry = NULL if key_fault else self.layout.probe(self.state.table, hash)
        if not entry:
            return add_row(self.outputs[<int>DISCARDED], row)
        if self.renews:
            self.state.renew(entry, now)
        fill_from(rows, row, -1)
        stored = stored_value(self.state.table, entry)
        for index in range(self.output_fields.count):
            if next_value(&stored, &rows.arena, &value) and (
                self.overwrite or not has_field(rows, self.output_fields.keys[index])
            ):
                set_field(rows, self.output_fields.keys[index], value)
        return self.emit(OUT, &row.meta)

    cdef int expire(self, const Metadata* cause) except -1 nogil:
        cdef Rows* rows = &self.store.rows
        cdef Entry* entry = self.state.next_expired()
        cdef Metadata meta = cause[0]
        cdef int64_t deadline
        cdef Timestamp timestamp
        cdef Value value
        cdef Slice key
        cdef char* text
        while entry:
            key = key_of(self.state.table, entry)
            if entry.value_size:
                self.layout.describe_key(key, &rows.arena, &self.scratch.buffer, &value)
                set_field(rows, self.names.keys[<int>KEY], value)
                self.layout.describe_values(stored_value(self.state.table, entry), self.store, &self.scratch.buffer, &value)
                set_field(rows, self.names.keys[<int>VALUE], value)
                deadline, text = timing_of(entry).touched + self.state.ttl, take(&rows.arena, 32)
                timestamp.seconds = deadline // 1000 - (deadline % 1000 < 0)
                timestamp.nanos = (deadline - 1000 * timestamp.seconds) * 1_000_000
                set_field(rows, self.names.keys[<int>EXPIRED_AT], as_value(between(text, text + put_timestamp(text, timestamp)), TEXT))
                meta.branch = branch_off(cause.branch, timing_of(entry).serial)
                self.emit(EXPIRED, &meta)
            self.scratch.buffer.size = 0
            append(&self.scratch.buffer, key.data, key.size)
            self.state.table.remove(contents(&self.scratch.buffer))
            entry = self.state.next_expired()
        return 0

    # The five ports that change the table

    cdef int feed(self, const Row* row) except -1 nogil:
        cdef InputPort port = <InputPort>input_port_of(row)
        cdef int fault = NO_FAULT, outcome
        cdef Change change
        if port == BEGIN:
            if self.transaction == OPEN or self.transaction == SPOILED:
                self.report(row, SECOND_BEGIN)
            with gil:
                return self.restart_staging(OPEN)
        if port == END:
            with gil:
                return self.end(row)
        memset(&change, 0, sizeof(change))
        change.operation = CLEAR if port == CLEAR_PORT else PUT if port == UPDATE else REMOVE
        if port != CLEAR_PORT:
            fault = self.read_time(row, ROW_TIME, &change.written) or self.layout.read_row_key(row)
            change.key, change.touched = contents(&self.layout.key.buffer), change.written
        if port == UPDATE and not fault:
            fault = self.layout.read_values(row)
            change.value = contents(&self.layout.value.buffer)
        if not fault and self.transaction == OPEN and self.staged_count > 2 * self.state.max_entries + 16:
            fault = TABLE_FULL
        if fault:
            if self.transaction == OPEN:
                with gil:
                    self.restart_staging(SPOILED)
            return self.report(row, fault)
        if self.transaction == NONE:
            outcome = self.state.apply(&change)
            if outcome == FULL:
                return self.report(row, TABLE_FULL)
            return add_row(self.outputs[<int>LATE_ROWS], row) if outcome == LATE else 0
        if self.transaction == OPEN:
            self.scratch.buffer.size = 0
            if self.state.ttl and port != CLEAR_PORT:
                pack_rows(&self.scratch.buffer, self.store.keys, row, 1, self.key_numbers)
            change.event = contents(&self.scratch.buffer)
            self.staged_count += 1
            write_change(&self.staged.buffer, &change)
        return 0

    cdef int restart_staging(self, int transaction) except -1:
        self.transaction, self.staged, self.staged_anew = transaction, Scratch(), True
        self.staged_count = self.staged_taken = 0
        return 0

    cdef int end(self, const Row* row) except -1:
        if self.transaction == NONE:
            self.report(row, STRAY_END)
        elif self.transaction == SPOILED:
            self.report(row, FAULTY_TRANSACTION)
        elif self.transaction == OPEN and not self.commit():
            self.report(row, TABLE_FULL)
        return self.restart_staging(NONE)

    cdef bint commit(self) except -1:
        """Apply all that is staged, or none of it."""
        cdef TableState state = self.state
        cdef Slice rest = contents(&self.staged.buffer)
        cdef Table before = None
        cdef Change change
        cdef int outcome
        cdef bint cleared = state.cleared
        late = []
        # Only then can the commit fail and need undoing.
        if state.table.count + self.staged_count > state.max_entries:
            before, journal = state.table.copy(), to_bytes(contents(&state.journal.buffer))
        while rest.size:
            read_change(&rest, &change)
            outcome = state.apply(&change)
            if outcome == LATE:
                late.append((UPDATE if change.operation == PUT else DELETE, unpack(to_bytes(change.event))))
            elif outcome == FULL:
                state.table, state.cleared, state.journal.buffer.size = before, cleared, 0
                append(&state.journal.buffer, <const char*><bytes>journal, len(journal))
                return False
        self.late_staged += late
        self.has_committed = True
        return True
