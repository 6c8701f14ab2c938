"""The batch: an immutable run of events, and what Python may do with one."""

cimport cython
from libc.stdint cimport uint32_t
from posix.time cimport CLOCK_MONOTONIC_COARSE, clock_gettime, timespec

from logferry_native.core.keys cimport copy_keys, find_key, name_of
from logferry_native.core.memory cimport Arena, BytesBuilder, Slice, append_byte, to_bytes, view
from logferry_native.core.rows cimport (
    JSON_NULL, TEXT, Field, Metadata, Value, add_row, branch_off, drop_row, end_row, fill_from,
    find_field, grow_rows, row_size, set_field, value_of,
)
from logferry_native.core.text cimport make_utf8
from logferry_native.events.compact cimport copy_rows
from logferry_native.events.dicts cimport DictMaker, RowMaker
from logferry_native.events.ids cimport EVENT_ID_SIZE, put_event_id
from logferry_native.events.objects cimport from_origin, from_python, key_for, to_origin, to_python, to_str
from logferry_native.json.writer cimport write_rows

import math
import os
import time
from collections.abc import Iterable, Mapping
from contextvars import ContextVar

from logferry_native.events.objects import naming_field
from logferry_native.events.origin import Origin

isolation = ContextVar("isolation", default=None)


@cython.final
@cython.no_gc
cdef class Batch:
    def __cinit__(self, events=None, origins=None):
        cdef Store store
        cdef Metadata meta
        if events is None:
            self.attach(NO_ROWS)
            return
        store, meta.tag = Store(), 0
        cdef RowMaker rows = RowMaker(store, None)
        if origins is None:
            from_origin(&store.rows.arena, Origin(os.urandom(16), 0, "", time.time_ns()), &meta)
            pairs = ((event, None) for event in events)
        else:
            pairs = zip(events, origins, strict=True)
        for event, origin in pairs:
            meta.position = meta.offset = store.rows.count
            if origins is not None:
                from_origin(&store.rows.arena, origin, &meta)
            rows.set_fields(event)
            end_row(&store.rows, &meta)
        self.attach(store)

    def __dealloc__(self):
        if self.store is not None:
            self.store.detach_batch()

    cdef int attach(self, Store store) except -1:
        if self.store is not None:
            self.store.detach_batch()
        store.batch_count += 1
        self.store, self.keys = store, store.keys
        self.rows, self.count = store.rows.items, store.rows.count
        return 0

    cdef const Row* row_at(self, Py_ssize_t index) except NULL:
        if not -<Py_ssize_t>self.count <= index < <Py_ssize_t>self.count:
            raise IndexError(f"no event {index} in a batch of {self.count}")
        return &self.rows[index if index >= 0 else index + self.count]

    cdef int key_of(self, str name) except -2:
        encoded = name.encode()
        return find_key(self.keys, view(encoded))

    cdef dict event(self, const Row* row):
        cdef dict event = {}
        cdef uint32_t index, key
        if self.names is None:
            self.names = [None] * self.keys.count
        for index in range(row.count):
            key = row.fields[index].key
            name = self.names[key]
            if name is None:
                name = self.names[key] = to_str(name_of(self.keys, key))
            event[name] = to_python(value_of(&row.fields[index]))
        return event

    def __len__(self):
        return self.count

    def __repr__(self):
        return f"<Batch of {self.count}>"

    def __iter__(self):
        cdef DictMaker dicts = DictMaker(self.store)
        cdef size_t index
        for index in range(self.count):
            yield dicts.make(&self.rows[index])

    def __getitem__(self, index):
        cdef Batch part
        if not isinstance(index, slice):
            return self.event(self.row_at(index))
        chosen = range(self.count)[index]
        if len(chosen) == len(self) and chosen.step == 1:
            return self
        if chosen.step != 1 or not chosen:
            return self.take(chosen)
        part = seal(self.store)
        part.rows, part.count = self.row_at(chosen.start), len(chosen)
        return part

    @property
    def size(self):
        cdef size_t index, size = 0
        if not self.known_size:
            for index in range(self.count):
                size += row_size(self.keys, &self.rows[index])
            self.known_size = size
        return self.known_size

    @property
    def nbytes(self):
        cdef size_t total = self.store.own_bytes()
        for ancestor in self.store.ancestors:
            total += (<Store>ancestor).own_bytes()
        return total

    def count_within(self, size_t size):
        cdef size_t index, total = 0
        if self.size <= size:
            return self.count
        for index in range(self.count):
            total += row_size(self.keys, &self.rows[index])
            if total > size:
                return index

    def origin(self, Py_ssize_t index):
        return to_origin(&self.row_at(index).meta)

    def positions(self):
        return [self.rows[index].meta.position for index in range(self.count)]

    def values(self, str field not None):
        cdef int key = self.key_of(field)
        cdef const Field* found
        cdef size_t index
        values = []
        for index in range(self.count):
            found = find_field(&self.rows[index], key)
            values.append(to_python(value_of(found)) if found else None)
        return values

    def texts(self, str field not None):
        cdef int key = self.key_of(field)
        cdef Store spare = Store()
        cdef const Field* found
        cdef size_t index
        cdef Slice text
        texts = [None] * len(self)
        for index in range(self.count):
            found = find_field(&self.rows[index], key)
            if found and found.kind != JSON_NULL:
                text = value_of(found).text
                if found.kind == TEXT:
                    make_utf8(&spare.rows.arena, &text)
                texts[index] = to_bytes(text)
        return texts

    def field_names(self):
        cdef bytearray used = bytearray(self.keys.count)
        cdef char* flags = used
        cdef size_t index, slot
        for index in range(self.count):
            for slot in range(self.rows[index].count):
                flags[self.rows[index].fields[slot].key] = True
        return [to_str(name_of(self.keys, key)) for key, is_used in enumerate(used) if is_used]

    def event_ids(self):
        cdef char[EVENT_ID_SIZE] digits
        cdef size_t index
        ids = []
        for index in range(self.count):
            put_event_id(digits, &self.rows[index].meta)
            ids.append(digits[:EVENT_ID_SIZE].decode("ascii"))
        return ids

    def with_values(self, str field not None, values):
        cdef Store store = derive(self)
        cdef int key = key_for(&store.rows.keys, field)
        cdef const Row* row
        cdef Value value
        for index, item in zip(range(self.count), values, strict=True):
            row = self.row_at(index)
            fill_from(&store.rows, row, key if item is None else -1)
            if item is not None:
                from_field(&store.rows.arena, field, item, &value)
                set_field(&store.rows, key, value)
            end_row(&store.rows, &row.meta)
        return seal(store)

    def map(self, str field not None, function):
        cdef Store store = derive(self)
        cdef int key = self.key_of(field)
        cdef const Field* found
        cdef size_t index
        cdef Value value
        host = isolation.get()
        if host is not None:
            host.on_success()
        for index in range(self.count):
            found = find_field(&self.rows[index], key)
            item = to_python(value_of(found)) if found else None
            if item is None:
                add_row(&store.rows, &self.rows[index])
                continue
            try:
                from_field(&store.rows.arena, field, function(item), &value)
            except BaseException as error:
                if host is None:
                    raise
                host.on_error(self, index, error)
                continue
            if host is not None:
                host.on_success()
            fill_from(&store.rows, &self.rows[index], -1)
            set_field(&store.rows, key, value)
            end_row(&store.rows, &self.rows[index].meta)
        return seal(store)

    def map_events(self, function, on_error=None):
        host = isolation.get() if on_error is None else None

        def report(index, error):
            if host is not None:
                host.on_error(self, index, error)
            elif on_error is not None:
                on_error(index, error)
            else:
                raise error

        if host is not None:
            host.on_success()
        return map_until(self, function, report, [host.on_success] if host else [], math.inf)[0]

    def filter(self, predicate):
        return self.take([index for index, event in enumerate(self) if predicate(event)])

    def take(self, indexes):
        cdef Store store = pick_from(self)
        for index in indexes:
            add_row(&store.rows, self.row_at(index))
        return seal(store)

    def compact(self):
        return seal(copy_rows(self.rows, self.count, self.keys))

    def to_ndjson(self):
        cdef BytesBuilder out = BytesBuilder(self.size + self.size // 8)
        with nogil:
            write_rows(&out.buffer, self.keys, self.rows, self.count, c'\n')
        return out.finish()

    def to_json_array(self):
        cdef BytesBuilder out = BytesBuilder(self.size + self.size // 8)
        with nogil:
            append_byte(&out.buffer, c'[')
            write_rows(&out.buffer, self.keys, self.rows, self.count, c',')
            if self.count:
                out.buffer.size -= 1  # Drop the comma after the last event.
            append_byte(&out.buffer, c']')
        return out.finish()


cdef Store NO_ROWS = Store()


def map_until(Batch batch not None, function, on_error, list on_success not None, double deadline):
    cdef Store store = Store()
    cdef size_t index, before
    cdef timespec now
    cdef DictMaker dicts = DictMaker(batch.store)
    cdef RowMaker rows = RowMaker(store, dicts)
    for index in range(batch.count):
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now)  # It lags by a few milliseconds, but is much cheaper to read.
        if index and now.tv_sec + now.tv_nsec * 1e-9 > deadline:
            return seal(store), index
        before = store.rows.count
        try:
            add_events(rows, function(dicts.make(&batch.rows[index])), batch.rows[index].meta)
            for callback in on_success:
                callback()
        except BaseException as error:
            drop_row(&store.rows)
            store.rows.count = before
            if on_error(index, error):
                return seal(store), index
    return seal(store), batch.count


cdef int from_field(Arena* arena, str name, object item, Value* value) except -1:
    try:
        return from_python(arena, item, value)
    except (TypeError, ValueError) as error:
        raise naming_field(name, error) from None


cdef int add_events(RowMaker rows, object result, Metadata meta) except -1:
    """Add what a function made of one event: None, an event, or several."""
    cdef Metadata expanded = meta
    if result is None:
        return 0
    if isinstance(result, dict) or isinstance(result, (Mapping, str, bytes)) or not isinstance(result, Iterable):
        rows.set_fields(result)
        return end_row(&rows.store.rows, &meta)
    for index, event in enumerate(result, 1):
        expanded.branch = branch_off(meta.branch, index)
        rows.set_fields(event)
        end_row(&rows.store.rows, &expanded)
    return 0


cdef Store derive(Batch parent):
    """An empty store in which the parent's key ids, rows and values are all valid."""
    cdef Store store = Store()
    store.inherit(parent.store)
    copy_keys(&store.rows.keys, parent.keys)
    grow_rows(&store.rows, parent.count)
    return store


cdef Store pick_from(Batch parent):
    """Like derive, but the store shares the parent's keys, so only add_row may fill it."""
    cdef Store store = Store()
    store.inherit(parent.store)
    store.keys = parent.keys
    return store


cdef Batch seal(Store store):
    """Wrap a finished store in a batch. The store must not change afterwards."""
    cdef Batch batch = Batch.__new__(Batch)
    batch.attach(store)
    return batch
