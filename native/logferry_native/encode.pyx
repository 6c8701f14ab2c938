"""Rows to JSON. The output is valid UTF-8 whatever bytes the rows hold."""

from logferry_native.keys cimport Key
from logferry_native.memory cimport append, append_byte, reserve
from logferry_native.rows cimport BYTES, NUMBER, TEXT, value_of
from logferry_native.scan cimport copy_if_plain, copy_padded
from logferry_native.text cimport write_base64, write_escaped, write_json_string


cdef int write_value(Buffer* out, Value value) except -1 nogil:
    if value.kind == TEXT:
        return write_json_string(out, value.text)
    if value.kind == BYTES:
        return write_base64(out, value.text)
    return append(out, value.text.data, value.text.size)


cdef inline int put_object(Buffer* out, const Key* keys, const Field* field, size_t count) except -1 nogil:
    cdef const Field* last = field + count
    cdef const Key* key
    cdef size_t start = out.size, size, label_size
    # Kept here, since any byte that is written might, for all the compiler knows, change `out`.
    cdef char* to = reserve(out, 2)
    cdef char* limit = out.data + out.capacity
    to += not count
    while field < last:
        key, size = &keys[field.key], field.size
        label_size = key.label_size
        if label_size + size + 3 >= <size_t>(limit - to):
            out.size = to - out.data
            to = reserve(out, label_size + size + 3)
            limit = out.data + out.capacity
        copy_padded(to, key.label, label_size)
        to += label_size
        if field.kind >= NUMBER:
            copy_padded(to, field.data, size)
            to += size
        elif field.kind == TEXT and copy_if_plain(to + 1, field.data, size):
            to[0] = to[size + 1] = c'"'
            to += size + 2
        else:
            out.size = to - out.data
            write_odd_value(out, field)
            to = reserve(out, 1)
            limit = out.data + out.capacity
        field += 1
    out.data[start], to[0] = c'{', c'}'  # the first is over a label's comma
    out.size = to + 1 - out.data
    return 0


cdef inline int write_odd_value(Buffer* out, const Field* field) except -1 nogil:
    if field.kind == BYTES:
        return write_base64(out, value_of(field).text)
    append_byte(out, c'"')
    write_escaped(out, field.data, field.data + field.size)
    return append_byte(out, c'"')


cdef int write_object(Buffer* out, const Keys* keys, const Field* fields, size_t count) except -1 nogil:
    return put_object(out, keys.items, fields, count)


cdef int write_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, char after) except -1 nogil:
    cdef size_t index
    for index in range(count):
        put_object(out, keys.items, rows[index].fields, rows[index].count)
        append_byte(out, after)
    return 0


cdef size_t row_size(const Keys* keys, const Row* row) noexcept nogil:
    """About its length as a line of JSON: escapes and base64 are not counted."""
    cdef size_t size = 3, index
    for index in range(row.count):
        size += <size_t>keys.items[row.fields[index].key].label_size + row.fields[index].size + 2
    return size
