"""Rewrites nginx's \\xNN escapes and Python's NaN and Infinity as JSON, so that the reader can stay strict."""

from libc.stdint cimport uint32_t
from libc.string cimport memcmp, strlen

from logferry_native.core.memory cimport append, append_byte
from logferry_native.core.scan cimport find_either
from logferry_native.core.text cimport read_char, read_hex

cdef const char** NON_NUMBERS = [b"NaN", b"Infinity", b"-Infinity", NULL]


cdef bint repair_json(Buffer* out, Slice text) except -1 nogil:
    """Write a repaired copy of the padded text, which may still be malformed. False if nothing was changed."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef const char* copied = at
    cdef bint in_string = False
    cdef uint32_t byte
    cdef size_t size
    out.size = 0
    while at < end:
        if in_string:
            at = find_either(at, end, c'"', c'\\')
            if read_byte_escape(at, end, &byte):
                append(out, copied, at - copied)
                at = copied = at + write_byte_escapes(out, at, end)
            elif at < end:
                in_string = at[0] != c'"'
                at += 2 if in_string and end - at > 1 else 1
            continue
        size = non_number_size(at, end)
        if size:  # JSON has no such number, and null would lose which it was.
            append(out, copied, at - copied)
            append_byte(out, c'"')
            append(out, at, size)
            append_byte(out, c'"')
            at = copied = at + size
        else:
            in_string = at[0] == c'"'
            at += 1
    if copied == text.data:
        return False
    append(out, copied, end - copied)
    return True


cdef inline bint read_byte_escape(const char* at, const char* end, uint32_t* byte) noexcept nogil:
    return end - at >= 4 and at[0] == c'\\' and at[1] == c'x' and read_hex(at + 2, end, 2, byte)


cdef size_t write_byte_escapes(Buffer* out, const char* at, const char* end) except 0 nogil:
    """Write the UTF-8 character that the escapes at `at` spell, or else the first escape as text.

    Returns how many bytes were read.
    """
    cdef char[4] character
    cdef uint32_t code = 0
    cdef int count = 0, length
    while count < 4 and read_byte_escape(at + 4 * count, end, &code):
        character[count] = <char>code
        count += 1
    length = read_char(character, &character[0] + count, &code)
    if length < 0:
        append_byte(out, c'\\')
        append(out, at, 4)
        return 4
    if length == 1:
        append(out, <const char*>b"\\u00", 4)
        append(out, at + 2, 2)
    else:
        append(out, character, length)
    return 4 * length


cdef size_t non_number_size(const char* at, const char* end) noexcept nogil:
    """The size of the word at `at` if it is one of NON_NUMBERS and ends a value; otherwise 0."""
    cdef const char** word = NON_NUMBERS
    cdef const char* after
    while word[0]:
        if at[0] == word[0][0] and <size_t>(end - at) > strlen(word[0]) and not memcmp(at, word[0], strlen(word[0])):
            after = at + strlen(word[0])
            while after < end and after[0] in b" \t\r\n":
                after += 1
            return strlen(word[0]) if after < end and after[0] in b",]}" else 0
        word += 1
    return 0
