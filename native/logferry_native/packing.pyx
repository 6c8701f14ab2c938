"""Events as they are stored in spools and dead letters. docs/state.md gives the format."""

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from logferry_native.batch cimport Batch, seal
from logferry_native.keys cimport add_key, name_of
from logferry_native.memory cimport (
    Buffer, Scratch, Span, append, append_byte, between, contents, keep, reserve, take, to_bytes, view,
)
from logferry_native.rows cimport (
    NESTED, Field, Kind, Row, Rows, Source, Store, Stream, as_value, end_row, set_field, value_of,
)

cdef enum:
    REPEATED = 8  # in place of a kind: the value that the event before has at this index


cdef inline int write_number(Buffer* out, uint64_t number) except -1 nogil:
    cdef char* to = reserve(out, 10)
    while number >= 0x80:
        to[0] = <char>(number | 0x80)
        to += 1
        number >>= 7
    to[0] = <char>number
    out.size = to + 1 - out.data
    return 0


cdef inline int write_text(Buffer* out, Span text) except -1 nogil:
    write_number(out, text.size)
    return append(out, text.data, text.size)


cdef int write_source(Buffer* out, const Source* source, bint new_stream) except -1 nogil:
    append_byte(out, new_stream)
    if new_stream:
        append(out, source.stream.id, 16)
        write_number(out, source.stream.read_at)
        write_text(out, source.stream.name)
    write_number(out, source.offset)
    return write_number(out, source.branch)


cdef inline bint same_value(const Field* a, const Field* b) noexcept nogil:
    return a.data == b.data and a.size == b.size and a.kind == b.kind


def pack(Batch batch not None):
    cdef Scratch packed = Scratch(), scratch = Scratch()
    cdef Buffer* out = &packed.buffer
    cdef uint32_t* numbers = <uint32_t*>reserve(&scratch.buffer, batch.keys.count * sizeof(uint32_t))
    cdef uint32_t named = 0, slot
    cdef const Row* before = NULL
    cdef const Row* row
    cdef const Field* field
    cdef size_t index
    reserve(out, batch.size)
    with nogil:
        memset(numbers, 0, batch.keys.count * sizeof(uint32_t))
        for index in range(batch.count):
            row = &batch.rows[index]
            write_source(out, &row.source, not before or before.source.stream != row.source.stream)
            write_number(out, row.count)
            for slot in range(row.count):
                field = &row.fields[slot]
                write_number(out, numbers[field.key])
                if not numbers[field.key]:
                    named += 1
                    numbers[field.key] = named
                    write_text(out, name_of(batch.keys, field.key))
                if before and slot < before.count and same_value(field, &before.fields[slot]):
                    append_byte(out, REPEATED)
                else:
                    append_byte(out, field.kind)
                    write_text(out, value_of(field).text)
            before = row
    return to_bytes(contents(out))


cdef int malformed() except -1 with gil:
    raise ValueError("the stored events are malformed")


cdef inline int read_bytes(Span* rest, uint64_t size, Span* text) except -1 nogil:
    if size > rest.size or size > UINT32_MAX:
        malformed()
    text[0] = between(rest.data, rest.data + size)
    rest.data += size
    rest.size -= size
    return 0


cdef inline int read_number(Span* rest, uint64_t* number) except -1 nogil:
    cdef Span byte
    cdef int shift = 0
    number[0] = 0
    while shift < 64:
        read_bytes(rest, 1, &byte)
        number[0] |= <uint64_t>(byte.data[0] & 0x7F) << shift
        if <uint8_t>byte.data[0] < 0x80:
            return 0
        shift += 7
    return malformed()


cdef inline int read_text(Span* rest, Span* text) except -1 nogil:
    cdef uint64_t size
    read_number(rest, &size)
    return read_bytes(rest, size, text)


cdef int read_source(Span* rest, Rows* rows, Source* source) except -1 nogil:
    cdef uint64_t number
    cdef Stream* stream
    cdef Span stream_id
    read_number(rest, &number)
    if number:
        stream = <Stream*>take(&rows.arena, sizeof(Stream))
        read_bytes(rest, 16, &stream_id)
        memcpy(stream.id, stream_id.data, 16)
        read_number(rest, &number)
        stream.read_at = number
        read_text(rest, &stream.name)
        source.stream = stream
    elif not source.stream:
        malformed()
    read_number(rest, &source.offset)
    read_number(rest, &source.branch)
    source.position = rows.count
    return 0


cdef int read_field(Span* rest, Rows* rows, uint64_t slot) except -1 nogil:
    cdef uint64_t key, kind
    cdef Span text
    read_number(rest, &key)
    if not key:
        read_text(rest, &text)
        key = add_key(&rows.keys, text) + 1
    read_number(rest, &kind)
    if key > rows.keys.count:
        malformed()
    if kind == REPEATED and rows.count and slot < rows.items[rows.count - 1].count:
        return set_field(rows, key - 1, value_of(&rows.items[rows.count - 1].fields[slot]))
    if kind > NESTED:
        malformed()
    read_text(rest, &text)
    return set_field(rows, key - 1, as_value(text, <Kind>kind))


def unpack(bytes data not None):
    cdef Store store = Store()
    cdef Span rest = view(data)
    cdef Source source
    cdef uint64_t count, slot
    source.stream, source.turn = NULL, 0
    with nogil:
        keep(&store.rows.arena, &rest)
        while rest.size:
            read_source(&rest, &store.rows, &source)
            read_number(&rest, &count)
            for slot in range(count):
                read_field(&rest, &store.rows, slot)
            end_row(&store.rows, &source)
    return seal(store)
