"""Events as they are stored in spools and dead letters. docs/state.md gives the format."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from logferry_native.core.keys cimport add_key, name_of
from logferry_native.core.memory cimport (
    LONG_VALUE, Arena, Buffer, BytesBuilder, LongValue, Scratch, Slice, append, append_byte, arena_free,
    find_long_value, keep_copy, malformed, reserve, take, view,
)
from logferry_native.core.rows cimport (
    NESTED, Field, Kind, Metadata, Row, Rows, Store, Stream, as_value, end_row, set_field, value_of,
)
from logferry_native.core.varints cimport read_bytes, read_number, read_text, write_number, write_text
from logferry_native.events.batch cimport Batch, seal

cdef enum:
    REPEATED = 8  # Stored in place of a kind: the value equals the previous event's at the same index.
    EARLIER = 16  # Added to a kind: in place of the value stands the number of an earlier long value.


cdef int write_metadata(Buffer* out, const Metadata* meta, bint new_stream) except -1 nogil:
    append_byte(out, new_stream)
    if new_stream:
        append(out, meta.stream.id, 16)
        write_number(out, meta.stream.read_at)
        write_text(out, meta.stream.name)
    write_number(out, meta.offset)
    return write_number(out, meta.branch)


cdef inline bint same_value(const Field* a, const Field* b) noexcept nogil:
    return a.data == b.data and a.size == b.size and a.kind == b.kind


cdef inline int write_field_value(Buffer* out, const Field* field, Arena* written) except -1 nogil:
    cdef Slice text = value_of(field).text
    cdef LongValue* known
    if text.size >= LONG_VALUE:
        known = find_long_value(written, text)
        if known.text.data:
            append_byte(out, EARLIER + field.kind)
            return write_number(out, known.number)
        known.text = text
    append_byte(out, field.kind)
    return write_text(out, text)


cdef int pack_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, uint32_t* numbers) except -1 nogil:
    """Write rows in the spool's format.

    `numbers` must hold a zero for each key, and is zeroed again if `count` is 1.
    """
    cdef Arena written
    memset(&written, 0, sizeof(written))
    try:
        return write_rows(out, keys, rows, count, numbers, &written)
    finally:
        arena_free(&written)


cdef int write_rows(
    Buffer* out, const Keys* keys, const Row* rows, size_t count, uint32_t* numbers, Arena* written
) except -1 nogil:
    cdef uint32_t named = 0, slot
    cdef const Row* before = NULL
    cdef const Row* row
    cdef const Field* field
    cdef size_t index
    for index in range(count):
        row = &rows[index]
        write_metadata(out, &row.meta, not before or before.meta.stream != row.meta.stream)
        write_number(out, row.count)
        for slot in range(row.count):
            field = &row.fields[slot]
            write_number(out, numbers[field.key])
            if not numbers[field.key]:
                named += 1
                numbers[field.key] = named
                write_text(out, name_of(keys, field.key))
            if before and slot < before.count and same_value(field, &before.fields[slot]):
                append_byte(out, REPEATED)
            else:
                write_field_value(out, field, written)
        before = row
    if count == 1:
        for slot in range(rows.count):
            numbers[rows.fields[slot].key] = 0
    return 0


cdef uint32_t* zeroed_numbers(Buffer* scratch, const Keys* keys) except NULL nogil:
    return <uint32_t*>memset(reserve(scratch, keys.count * sizeof(uint32_t)), 0, keys.count * sizeof(uint32_t))


def pack(Batch batch not None):
    cdef BytesBuilder packed = BytesBuilder(min(batch.size, 4 << 20))
    cdef Scratch scratch = Scratch()
    with nogil:
        pack_rows(&packed.buffer, batch.keys, batch.rows, batch.count, zeroed_numbers(&scratch.buffer, batch.keys))
    return packed.finish()


cdef int read_metadata(Slice* rest, Rows* rows, Metadata* meta) except -1 nogil:
    cdef uint64_t number
    cdef Stream* stream
    cdef Slice stream_id
    read_number(rest, &number)
    if number:
        stream = <Stream*>take(&rows.arena, sizeof(Stream))
        read_bytes(rest, 16, &stream_id)
        memcpy(stream.id, stream_id.data, 16)
        read_number(rest, &number)
        stream.read_at = number
        read_text(rest, &stream.name)
        meta.stream = stream
    elif not meta.stream:
        malformed()
    read_number(rest, &meta.offset)
    read_number(rest, &meta.branch)
    meta.position = rows.count
    return 0


cdef int read_field(Slice* rest, Rows* rows, uint64_t slot, Buffer* long_values) except -1 nogil:
    cdef uint64_t key, kind, number
    cdef Slice text
    read_number(rest, &key)
    if not key:
        read_text(rest, &text)
        key = add_key(&rows.keys, text) + 1
    read_number(rest, &kind)
    if key > rows.keys.count:
        malformed()
    if kind == REPEATED and rows.count and slot < rows.items[rows.count - 1].count:
        return set_field(rows, key - 1, value_of(&rows.items[rows.count - 1].fields[slot]))
    if EARLIER <= kind <= EARLIER + <uint64_t>NESTED:
        read_number(rest, &number)
        if number >= long_values.size // sizeof(Slice):
            malformed()
        return set_field(rows, key - 1, as_value((<Slice*>long_values.data)[number], <Kind>(kind - EARLIER)))
    if kind > NESTED:
        malformed()
    read_text(rest, &text)
    if text.size >= LONG_VALUE:
        append(long_values, &text, sizeof(text))
    return set_field(rows, key - 1, as_value(text, <Kind>kind))


def unpack(bytes data not None):
    cdef Store store = Store()
    cdef Scratch long_values = Scratch()
    cdef Slice rest = view(data)
    cdef Metadata meta
    cdef uint64_t count, slot
    meta.stream, meta.tag = NULL, 0
    with nogil:
        keep_copy(&store.rows.arena, &rest)
        while rest.size:
            read_metadata(&rest, &store.rows, &meta)
            read_number(&rest, &count)
            for slot in range(count):
                read_field(&rest, &store.rows, slot, &long_values.buffer)
            end_row(&store.rows, &meta)
    return seal(store)
