# Reads and writes the numbers (unsigned LEB128) and length-prefixed texts of stored formats.

from libc.stdint cimport UINT32_MAX, uint8_t, uint64_t

from logferry_native.core.memory cimport Buffer, Slice, append, between, malformed, reserve


cdef inline int write_number(Buffer* out, uint64_t number) except -1 nogil:
    cdef char* to = reserve(out, 10)
    while number >= 0x80:
        to[0] = <char>(number | 0x80)
        to += 1
        number >>= 7
    to[0] = <char>number
    out.size = to + 1 - out.data
    return 0


cdef inline int write_text(Buffer* out, Slice text) except -1 nogil:
    write_number(out, text.size)
    return append(out, text.data, text.size)


cdef inline int read_bytes(Slice* rest, uint64_t size, Slice* text) except -1 nogil:
    if size > rest.size or size > UINT32_MAX:
        malformed()
    text[0] = between(rest.data, rest.data + size)
    rest.data += size
    rest.size -= size
    return 0


cdef inline int read_number(Slice* rest, uint64_t* number) except -1 nogil:
    cdef Slice byte
    cdef int shift = 0
    number[0] = 0
    while shift < 64:
        read_bytes(rest, 1, &byte)
        number[0] |= <uint64_t>(byte.data[0] & 0x7F) << shift
        if <uint8_t>byte.data[0] < 0x80:
            return 0
        shift += 7
    return malformed()


cdef inline int read_text(Slice* rest, Slice* text) except -1 nogil:
    cdef uint64_t size
    read_number(rest, &size)
    return read_bytes(rest, size, text)
