"""A key that a line repeats becomes an array of its values, in order."""

from libc.stdlib cimport qsort
from libc.string cimport memcmp

from logferry_native.core.memory cimport append, append_byte, contents, keep
from logferry_native.core.rows cimport NESTED, as_value, set_field, value_of
from logferry_native.json.writer cimport write_value


cdef struct Repeat:
    uint32_t key
    size_t order  # 0 for the key's first value
    Value value


cdef int compare_values(const Repeat* a, const Repeat* b) noexcept nogil:
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    if a.value.kind != b.value.kind:
        return -1 if a.value.kind < b.value.kind else 1
    if a.value.text.size != b.value.text.size:
        return -1 if a.value.text.size < b.value.text.size else 1
    return memcmp(a.value.text.data, b.value.text.data, a.value.text.size)


cdef int by_order(const void* left, const void* right) noexcept nogil:
    cdef const Repeat* a = <const Repeat*>left
    cdef const Repeat* b = <const Repeat*>right
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    return (a.order > b.order) - (a.order < b.order)


cdef int by_value(const void* left, const void* right) noexcept nogil:
    return compare_values(<const Repeat*>left, <const Repeat*>right) or by_order(left, right)


cdef int note_repeat(Buffer* repeats, const Rows* rows, uint32_t key, Value value) except -1 nogil:
    """Note another value of a key that the row under construction has."""
    cdef Repeat[2] both
    both[0] = Repeat(key, 0, value_of(&rows.fields[rows.keys.items[key].slot]))
    both[1] = Repeat(key, repeats.size + 1, value)
    return append(repeats, both, sizeof(both))


cdef size_t drop_equal(Repeat* items, size_t count, bint distinct) noexcept nogil:
    """Drop the extra copies that note_repeat made of each key's first value and, if `distinct`, all duplicate
    values.

    Returns the new count.
    """
    cdef size_t index, kept = 1
    qsort(items, count, sizeof(Repeat), by_value if distinct else by_order)
    for index in range(1, count):
        if compare_values(&items[index], &items[kept - 1]) if distinct else by_order(&items[index], &items[kept - 1]):
            items[kept] = items[index]
            kept += 1
    if distinct:
        qsort(items, kept, sizeof(Repeat), by_order)
    return kept


cdef int gather_repeats(Buffer* repeats, size_t since, Rows* rows, bint distinct, Buffer* scratch) except -1 nogil:
    """Turn the repeats noted since the buffer had the size `since` into array fields, and forget them."""
    cdef Repeat* items = <Repeat*>(repeats.data + since)
    cdef size_t count = drop_equal(items, (repeats.size - since) // sizeof(Repeat), distinct)
    cdef size_t first = 0, index
    cdef Value array
    repeats.size = since
    scratch.size = 0
    for index in range(count):
        append_byte(scratch, c',' if index > first else c'[')
        write_value(scratch, items[index].value)
        if index + 1 == count or items[index + 1].key != items[index].key:
            if index > first:
                append_byte(scratch, c']')
                array = as_value(contents(scratch), NESTED)
                keep(&rows.arena, &array.text)
                set_field(rows, items[index].key, array)
            first, scratch.size = index + 1, 0
    return 0
