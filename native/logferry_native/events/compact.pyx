"""Copies rows, so that they keep no other batch's memory alive."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from logferry_native.core.keys cimport Keys, add_key, name_of
from logferry_native.core.memory cimport LONG_VALUE, Arena, Buffer, Scratch, Slice, keep, reserve, take
from logferry_native.core.rows cimport Field, Row, Rows, Store, Stream, grow_rows, new_row, value_of
from logferry_native.core.scan cimport prefetch, put_padded

cdef enum:
    CACHE_LINE = 64
    ROWS_AHEAD = 4


cdef inline void prefetch_lines(const void* start) noexcept nogil:
    cdef int line
    for line in range(4):
        prefetch(<const char*>start + line * CACHE_LINE)


cdef const Stream* copy_stream(Arena* arena, const Stream* stream) except NULL nogil:
    cdef Stream* copy = <Stream*>take(arena, sizeof(Stream))
    copy[0] = stream[0]
    keep(arena, &copy.name)
    return copy


cdef inline int copy_row(Rows* rows, const Row* row, const Row* before, const Keys* keys, int* ids) except -1 nogil:
    """Copy a row.

    Values that it shares with the previous row, `before` (or NULL), stay shared in the copies, and so do
    long values.
    """
    cdef Field* fields = <Field*>take(&rows.arena, row.count * sizeof(Field))
    cdef Row* copy = new_row(rows)
    cdef uint32_t slot, comparable = before.count if before else 0
    cdef Field field
    cdef char* value
    cdef Slice text
    copy[0] = row[0]
    copy.fields = fields
    if before and before.meta.stream == row.meta.stream:
        copy.meta.stream = copy[-1].meta.stream
    else:
        copy.meta.stream = copy_stream(&rows.arena, row.meta.stream)
    for slot in range(row.count):
        field = row.fields[slot]
        if ids[field.key] < 0:
            ids[field.key] = add_key(&rows.keys, name_of(keys, field.key))
        field.key = ids[field.key]
        if slot < comparable and field.data == before.fields[slot].data and field.size == before.fields[slot].size:
            field.data = copy[-1].fields[slot].data
        elif field.size >= LONG_VALUE:
            text = value_of(&field).text
            keep(&rows.arena, &text)
            field.data = text.data
        elif field.size:
            value = take(&rows.arena, field.size)
            put_padded(value, field.data, field.size)
            field.data = value
        else:
            field.data = <const char*>fields
        fields[slot] = field
    return 0


cdef int add_copies(Rows* copies, const Row* rows, size_t count, const Keys* keys, Buffer* scratch) except -1 nogil:
    cdef size_t index, ids_size = keys.count * sizeof(int)
    cdef int* ids = <int*>memset(reserve(scratch, ids_size), -1, ids_size)
    # One destination's rows lie far apart in memory, so the processor does not prefetch them.
    for index in range(min(count, <size_t>2 * ROWS_AHEAD)):
        prefetch_lines(rows[index].fields)
    for index in range(min(count, <size_t>ROWS_AHEAD)):
        if rows[index].count:
            prefetch_lines(rows[index].fields.data)
    for index in range(count):
        if index + 2 * ROWS_AHEAD < count:
            prefetch_lines(rows[index + 2 * ROWS_AHEAD].fields)
        if index + ROWS_AHEAD < count and rows[index + ROWS_AHEAD].count:
            prefetch_lines(rows[index + ROWS_AHEAD].fields.data)
        copy_row(copies, &rows[index], &rows[index - 1] if index else NULL, keys, ids)
    return 0


cdef Store copy_rows(const Row* rows, size_t count, const Keys* keys):
    cdef Store store = Store()
    cdef Scratch scratch = Scratch()
    with nogil:
        grow_rows(&store.rows, count)
        add_copies(&store.rows, rows, count, keys, &scratch.buffer)
    return store
