"""The escapes of logfmt, query strings and CEF. A decoder points `text` at its result."""

from libc.stdint cimport uint32_t
from libc.string cimport strchr

from logferry_native.core.memory cimport take
from logferry_native.core.scan cimport find_byte, find_either
from logferry_native.core.text cimport put_char, read_hex, read_unicode_escape

cdef const char* LETTERS = b'abfnrtv\\"/'
cdef const char* MEANINGS = b'\a\b\f\n\r\t\v\\"/'


cdef inline bint is_octal(char byte) noexcept nogil:
    return c'0' <= byte <= c'7'


cdef int read_go_escape(const char* at, const char* end, uint32_t* code, bint* is_byte) noexcept nogil:
    cdef char letter = at[1] if end - at > 1 else 0
    cdef const char* known = strchr(LETTERS, letter) if letter else NULL
    is_byte[0] = letter != c'u' and letter != c'U'
    if known:
        code[0] = MEANINGS[known - LETTERS]
        return 2
    if letter == c'u':
        return read_unicode_escape(at, end, code)
    if letter == c'U':
        if read_hex(at + 2, end, 8, code) and code[0] <= 0x10FFFF and not 0xD800 <= code[0] <= 0xDFFF:
            return 10
    elif letter == c'x':
        if read_hex(at + 2, end, 2, code):
            return 4
    elif c'0' <= letter <= c'3' and end - at >= 4 and is_octal(at[2]) and is_octal(at[3]):
        code[0] = (letter & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7)
        return 4
    return 0


cdef int go_escape_length(const char* at, const char* end) noexcept nogil:
    """The length of the JSON or Go escape at this backslash, or 0."""
    cdef uint32_t code
    cdef bint is_byte
    return read_go_escape(at, end, &code, &is_byte)


cdef int decode_go(Arena* arena, Slice* text) except -1 nogil:
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef char* to = take(arena, text.size)
    cdef uint32_t code = 0
    cdef bint is_byte
    cdef int length
    text.data = to
    while at < end:
        length = read_go_escape(at, end, &code, &is_byte) if at[0] == c'\\' else 0
        if length and not is_byte:
            to += put_char(to, code)
        else:
            to[0] = <char>code if length else at[0]
            to += 1
        at += length or 1
    text.size = to - text.data
    return 0


cdef int decode_percent(Arena* arena, Slice* text) except -1 nogil:
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef uint32_t code
    cdef char* to
    if find_either(at, end, c'%', c'+') == end:
        return 0
    text.data = to = take(arena, text.size)
    while at < end:
        if at[0] == c'%' and read_hex(at + 1, end, 2, &code):
            to[0] = <char>code
            at += 3
        else:
            to[0] = c' ' if at[0] == c'+' else at[0]
            at += 1
        to += 1
    text.size = to - text.data
    return 0


cdef int decode_cef(Arena* arena, Slice* text, char delimiter) except -1 nogil:
    """The delimiter is | in the header and = after it."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef char letter
    cdef char* to
    if find_byte(at, end, c'\\') == end:
        return 0
    text.data = to = take(arena, text.size)
    while at < end:
        letter = at[1] if at[0] == c'\\' and end - at > 1 else 0
        if delimiter == c'=' and (letter == c'n' or letter == c'r'):
            to[0] = c'\n' if letter == c'n' else c'\r'
            at += 2
        elif letter == delimiter or letter == c'\\':
            to[0] = letter
            at += 2
        else:
            to[0] = at[0]
            at += 1
        to += 1
    text.size = to - text.data
    return 0
