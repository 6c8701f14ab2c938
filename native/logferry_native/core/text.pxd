# Reads and repairs UTF-8, and writes JSON strings.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from logferry_native.core.memory cimport Arena, Buffer, Slice, reserve
from logferry_native.core.scan cimport copy_if_plain

cdef enum:
    REPLACEMENT = 0xFFFD

cdef int read_char(const char* at, const char* end, uint32_t* code) noexcept nogil
cdef int put_char(char* to, uint32_t code) noexcept nogil
cdef int read_unicode_escape(const char* at, const char* end, uint32_t* code) noexcept nogil
cdef bint is_utf8(Slice text) noexcept nogil
cdef int write_repaired(Buffer* out, Slice text) except -1 nogil
cdef bint make_utf8(Arena* arena, Slice* text) except -1 nogil
cdef int write_escaped(Buffer* out, const char* at, const char* end) except -1 nogil
cdef int write_base64(Buffer* out, Slice data) except -1 nogil


cdef inline bint is_digit(char byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_letter(char byte) noexcept nogil:
    return c'a' <= (byte | 0x20) <= c'z'


cdef inline bint is_continuation(char byte) noexcept nogil:
    return (<uint8_t>byte & 0xC0) == 0x80


cdef inline bint starts_with_bom(const char* at, const char* end) noexcept nogil:
    return end - at >= 3 and <uint8_t>at[0] == 0xEF and <uint8_t>at[1] == 0xBB and <uint8_t>at[2] == 0xBF


cdef inline bint read_hex(const char* at, const char* end, int digits, uint32_t* number) noexcept nogil:
    cdef int index
    cdef uint8_t letter
    if end - at < digits:
        return False
    number[0] = 0
    for index in range(digits):
        letter = at[index] | 0x20
        if is_digit(at[index]):
            number[0] = number[0] << 4 | (at[index] - c'0')
        elif c'a' <= letter <= c'f':
            number[0] = number[0] << 4 | (letter - c'a' + 10)
        else:
            return False
    return True


cdef inline void put_hex(char* to, uint64_t number, int digits) noexcept nogil:
    """Write the number's last `digits` hex digits."""
    cdef int index
    for index in range(digits):
        to[digits - 1 - index] = (<const char*>b"0123456789abcdef")[(number >> (4 * index)) & 15]


cdef inline int write_json_string(Buffer* out, Slice text) except -1 nogil:
    """Write `text`, which must be padded and may hold any bytes, as a quoted JSON string."""
    cdef char* to = reserve(out, text.size + 2)
    to[0] = c'"'
    out.size += 1
    if copy_if_plain(to + 1, text.data, text.size):
        out.size += text.size
    else:
        write_escaped(out, text.data, text.data + text.size)
    out.data[out.size] = c'"'
    out.size += 1
    return 0
