"""Rows to JSON. The output is valid UTF-8 whatever bytes the rows hold."""

from logferry_native.core.keys cimport Key
from logferry_native.core.memory cimport append, append_byte, reserve
from logferry_native.core.rows cimport BYTES, NUMBER, TEXT, measure, row_size, value_of
from logferry_native.core.scan cimport copy_if_plain, likely, put_padded
from logferry_native.core.text cimport write_base64, write_escaped, write_json_string


cdef int write_value(Buffer* out, Value value) except -1 nogil:
    if value.kind == TEXT:
        return write_json_string(out, value.text)
    if value.kind == BYTES:
        return write_base64(out, value.text)
    return append(out, value.text.data, value.text.size)


cdef inline char* put_fields_fast(char* to, const Key* keys, const Field** rest, const Field* last) noexcept nogil:
    """Write fields up to and including the label of the first value that needs escapes or base64.

    The caller has reserved the room. No function is called, so the loop stays in registers.
    """
    cdef const Field* field = rest[0]
    cdef const Key* key
    cdef const char* data
    cdef size_t size
    cdef Field copy  # A local, since the compiler must assume that any write could change the original.
    while field < last:
        copy = field[0]
        key, data, size = &keys[copy.key], copy.data, copy.size
        to = put_padded(to, key.label, key.label_size)
        if likely(copy.plain):
            to[0] = c'"'
            to = put_padded(to + 1, data, size)
            to[0] = c'"'
            to += 1
        elif copy.kind >= NUMBER:
            to = put_padded(to, data, size)
        elif copy.kind == TEXT and copy_if_plain(to + 1, data, size):
            to[0] = to[size + 1] = c'"'
            to += size + 2
        else:
            break
        field += 1
    rest[0] = field
    return to


cdef inline int put_object(Buffer* out, const Key* keys, const Field* field, size_t count, size_t room) except -1 nogil:
    """Write an object.

    `room` must be at least `measure` of its fields, since writes are not bounds-checked.
    """
    cdef const Field* last = field + count
    cdef size_t start = out.size
    cdef char* began = reserve(out, room)
    cdef char* to = put_fields_fast(began + (not count), keys, &field, last)
    while field < last:
        out.size = to - out.data
        room -= to - began + field.size
        write_value_slow(out, field)
        field += 1
        began = reserve(out, room)
        to = put_fields_fast(began, keys, &field, last)
    out.size = to + 1 - out.data
    out.data[start], to[0] = c'{', c'}'  # The opening brace overwrites the first label's comma.
    return 0


cdef inline int write_value_slow(Buffer* out, const Field* field) except -1 nogil:
    if field.kind == BYTES:
        return write_base64(out, value_of(field).text)
    append_byte(out, c'"')
    write_escaped(out, field.data, field.data + field.size)
    return append_byte(out, c'"')


cdef int write_object(Buffer* out, const Keys* keys, const Field* fields, size_t count) except -1 nogil:
    return put_object(out, keys.items, fields, count, measure(keys.items, fields, count))


cdef int write_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, char after) except -1 nogil:
    cdef size_t index
    for index in range(count):
        put_object(out, keys.items, rows[index].fields, rows[index].count, row_size(keys, &rows[index]))
        append_byte(out, after)
    return 0
