"""Rows to JSON. The output is valid UTF-8 whatever bytes the rows hold."""

from logferry_native.keys cimport Key
from logferry_native.memory cimport append, append_byte, reserve
from logferry_native.rows cimport BYTES, TEXT, value_of
from logferry_native.scan cimport copy_padded, copy_plain
from logferry_native.text cimport write_base64, write_json_string


cdef int write_value(Buffer* out, Value value) except -1 nogil:
    if value.kind == TEXT:
        return write_json_string(out, value.text)
    if value.kind == BYTES:
        return write_base64(out, value.text)
    return append(out, value.text.data, value.text.size)


cdef int write_object(Buffer* out, const Keys* keys, const Field* fields, size_t count) except -1 nogil:
    cdef size_t start = out.size, index
    cdef const Key* key
    cdef Field field
    cdef char* to
    if not count:
        return append(out, b"{}", 2)
    for index in range(count):
        field = fields[index]
        key = &keys.items[field.key]
        to = reserve(out, <size_t>key.label_size + field.size + 2)
        copy_padded(to, key.label, key.label_size)
        to += key.label_size
        if field.kind == TEXT and copy_plain(to + 1, field.data, field.size) == field.size:
            to[0] = to[field.size + 1] = c'"'
            out.size = to + field.size + 2 - out.data
        else:
            out.size = to - out.data
            write_value(out, value_of(&fields[index]))
    out.data[start] = c'{'  # over the first label's comma
    return append_byte(out, c'}')


cdef int write_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, char after) except -1 nogil:
    cdef size_t index
    for index in range(count):
        write_object(out, keys, rows[index].fields, rows[index].count)
        append_byte(out, after)
    return 0


cdef size_t row_size(const Keys* keys, const Row* row) noexcept nogil:
    """About its length as a line of JSON: escapes and base64 are not counted."""
    cdef size_t size = 3, index
    for index in range(row.count):
        size += <size_t>keys.items[row.fields[index].key].label_size + row.fields[index].size + 2
    return size
