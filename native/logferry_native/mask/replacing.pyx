"""Replaces secrets so that JSON stays valid: a replacement for a value that was no string gets quotes."""

from libc.stdlib cimport qsort

from logferry_native.core.memory cimport append, between
from logferry_native.core.text cimport is_digit
from logferry_native.mask.names cimport Secret, by_start

cdef Slice DOUBLE_QUOTE = Slice(b'"', 1)


cdef inline bint in_number(char byte) noexcept nogil:
    return is_digit(byte) or byte in b"+-.eE"


cdef bint widen_to_number(Slice text, const char* floor, Slice* hit) noexcept nogil:
    """If a hit outside JSON's strings is in a number, make it the whole number."""
    cdef const char* start = hit.data
    cdef const char* end = hit.data
    cdef const char* before
    while start > floor and in_number(start[-1]):
        start -= 1
    before = start
    while before > floor and before[-1] == c' ':
        before -= 1
    if before == text.data or before[-1] not in b":,[":
        return False
    while end < text.data + text.size and in_number(end[0]):
        end += 1
    if end < hit.data + hit.size or end == text.data + text.size or end[0] not in b",]} \r\n":
        return False
    hit[0] = between(start, end)
    return True


cdef int write_replaced(
    Buffer* out, Slice text, Buffer* hits, const Buffer* secrets, Slice replacement
) except -1 nogil:
    """`hits` holds Slices of `text`, in any order. `secrets`, which may be NULL, holds Secrets, in order."""
    cdef Slice* found = <Slice*>hits.data
    cdef const Secret* named = <const Secret*>secrets.data if secrets else NULL
    cdef size_t count = hits.size // sizeof(Slice), named_count = secrets.size // sizeof(Secret) if secrets else 0
    cdef size_t index = 0, next_named = 0
    cdef const char* end = text.data + text.size
    cdef const char* copied = text.data
    cdef const char* scanned = text.data
    cdef bint is_json = text.size > 2 and text.data[0] in b"{[" and text.data[1] in b"\"{[ \n" and end[-1] in b"}]"
    cdef bint in_string = False
    cdef Slice hit, quote
    qsort(found, count, sizeof(Slice), by_start)
    while index < count:
        hit, quote = found[index], between(NULL, NULL)
        while next_named < named_count and named[next_named].value.data < hit.data:
            next_named += 1
        while is_json and scanned < hit.data:
            in_string ^= scanned[0] == c'"'
            scanned += 1 + (scanned[0] == c'\\')
        if next_named < named_count and named[next_named].value.data == hit.data:
            quote = named[next_named].quote
        elif is_json and not in_string and widen_to_number(text, copied, &hit):
            quote = DOUBLE_QUOTE
        append(out, copied, hit.data - copied)
        append(out, quote.data, quote.size)
        append(out, replacement.data, replacement.size)
        append(out, quote.data, quote.size)
        copied = hit.data + hit.size
        while index < count and found[index].data <= copied:
            copied = max(copied, found[index].data + found[index].size)
            index += 1
    return append(out, copied, end - copied)
