"""Redis commands that store rows as hashes, in its protocol, RESP."""

from logferry_native.core.memory cimport Buffer, BytesBuilder, Scratch, Slice, append, reserve, view
from logferry_native.core.rows cimport JSON_NULL, TEXT, Field, Store, find_field, value_of
from logferry_native.core.text cimport make_utf8
from logferry_native.events.batch cimport Batch


cdef struct Column:
    Slice name
    int key


cdef int write_count(Buffer* out, char kind, size_t count) except -1:
    cdef char* to = reserve(out, 24)
    cdef size_t digits = 1, rest = count, index
    while rest >= 10:
        digits, rest = digits + 1, rest // 10
    for index in range(digits, 0, -1):
        to[index], count = <char>(c'0' + count % 10), count // 10
    to[0], to[digits + 1], to[digits + 2] = kind, c'\r', c'\n'
    out.size += digits + 3
    return 0


cdef int write_text(Buffer* out, Slice text) except -1:
    write_count(out, c'$', text.size)
    append(out, text.data, text.size)
    return append(out, b"\r\n", 2)


cdef int write_key(Buffer* out, bytes prefix, bytes key) except -1:
    write_count(out, c'$', len(prefix) + len(key))
    append(out, <const char*>prefix, len(prefix))
    append(out, <const char*>key, len(key))
    return append(out, b"\r\n", 2)


cdef inline const Field* find_value(Batch rows, size_t index, int key) noexcept:
    cdef const Field* field = find_field(&rows.rows[index], key)
    return field if field and field.kind != JSON_NULL else NULL


def hash_commands(bytes prefix not None, keys, Batch rows not None, fields, bint replace, ttl_ms):
    cdef list names = [str.encode(name) for name in fields], encoded = [str.encode(each) for each in keys]
    cdef bytes ttl = b"%d" % ttl_ms if ttl_ms else None, key
    cdef BytesBuilder commands = BytesBuilder(2 * rows.size)
    cdef Buffer* out = &commands.buffer
    cdef Scratch column_memory = Scratch()
    cdef size_t width = len(names), index, slot, present
    cdef Column* columns = <Column*>reserve(&column_memory.buffer, width * sizeof(Column))
    cdef Store spare = Store()
    cdef const Field* field
    cdef Slice text
    if <size_t>len(encoded) != rows.count:
        raise ValueError("every row needs one key")
    for slot in range(width):
        columns[slot] = Column(view(names[slot]), rows.key_of(names[slot].decode()))
    if replace:
        write_count(out, c'*', 1 + rows.count)
        write_text(out, view(b"DEL"))
        for key in encoded:
            write_key(out, prefix, key)
    for index in range(rows.count):
        key, present = encoded[index], 0
        for slot in range(width):
            present += find_value(rows, index, columns[slot].key) != NULL
        write_count(out, c'*', 2 + 2 * max(present, <size_t>1))
        write_text(out, view(b"HSET"))
        write_key(out, prefix, key)
        for slot in range(width):
            field = find_value(rows, index, columns[slot].key)
            if field:
                text = value_of(field).text
                if field.kind == TEXT:
                    make_utf8(&spare.rows.arena, &text)
                write_text(out, columns[slot].name)
                write_text(out, text)
        if not present:  # Redis has no empty hash.
            write_text(out, view(b"_key"))
            write_text(out, view(key))
        if ttl is not None:
            write_count(out, c'*', 3)
            write_text(out, view(b"PEXPIRE"))
            write_key(out, prefix, key)
            write_text(out, view(ttl))
    return commands.finish(), replace + rows.count * (1 if ttl is None else 2)
