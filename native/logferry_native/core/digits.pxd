# Writes integers in decimal. The last digit is known first, so the caller says where the text is to end.

from libc.stdint cimport int64_t, uint64_t

from logferry_native.core.memory cimport Slice, between

cdef enum:
    LONGEST_INTEGER = 20  # in bytes, for 64 bits with or without a sign


cdef inline Slice put_unsigned_before(char* end, uint64_t number) noexcept nogil:
    cdef char* start = end
    while True:
        start -= 1
        start[0] = c'0' + number % 10
        number //= 10
        if not number:
            return between(start, end)


cdef inline Slice put_signed_before(char* end, int64_t number) noexcept nogil:
    cdef Slice text = put_unsigned_before(end, -<uint64_t>number if number < 0 else <uint64_t>number)
    if number < 0:
        text.data, text.size = text.data - 1, text.size + 1
        (<char*>text.data)[0] = c'-'
    return text
