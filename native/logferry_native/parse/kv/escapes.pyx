"""The escapes of logfmt and query strings. A decoder points `text` at its result."""

from libc.stdint cimport uint32_t
from libc.string cimport strchr

from logferry_native.core.memory cimport take
from logferry_native.core.scan cimport find_either
from logferry_native.core.text cimport is_digit, is_letter, put_char, read_hex, read_unicode_escape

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


cdef inline bint is_alphanumeric(char byte) noexcept nogil:
    return is_letter(byte) or is_digit(byte)


cdef bint is_in_windows_path(const char* start, const char* at, const char* end) noexcept nogil:
    """Whether the backslash at `at`, in a value, is the first of a path that its writer did not escape.

    That is one such as `C:\\new`, or `\\\\server\\new` at the value's start.
    """
    cdef const char* after = at + 2
    if end - at < 2:
        return False
    if at == start and at[1] == c'\\':
        while after < end and (is_alphanumeric(after[0]) or after[0] in b".-_"):
            after += 1
        return after > at + 2 and end - after > 1 and after[0] == c'\\' and is_alphanumeric(after[1])
    if not (at - start >= 2 and at[-1] == c':' and is_letter(at[-2]) and is_alphanumeric(at[1])):
        return False
    if at - start == 2:
        return True
    # Further into a text, `x:\n` is more often the end of a line. So is `B:\n`, unless a word goes on, as in `\new`.
    if at[1] in b"nrt" and not (after < end and c'a' <= after[0] <= c'z'):
        return False
    return at[-3] in b" \"'=([" and at[-2] <= c'Z'
