"""UTF-8, and text as it is written in JSON."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from logferry_native.core.memory cimport append, between, take
from logferry_native.core.scan cimport find_high, lowest_bit, unplain_bits


cdef extern from "quotes.h" nogil:
    void prepare_quotes "lf_prepare_quotes" ()
    size_t escape_quotes "lf_escape_quotes" (char* to, const char* at, size_t size, uint64_t hits)


prepare_quotes()

cdef enum:
    BLOCK = 64  # no more than scan.PADDING

cdef const char* BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


cdef int read_char(const char* at, const char* end, uint32_t* code) noexcept nogil:
    """Decode one character and return its length.

    If it is invalid, return minus the number of bytes that one U+FFFD replaces.
    """
    cdef uint8_t lead = at[0], low = 0x80, high = 0xBF
    cdef int length, index
    cdef uint32_t bits
    if lead < 0x80:
        code[0] = lead
        return 1
    code[0] = REPLACEMENT
    if lead < 0xC2 or lead > 0xF4:
        return -1
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead == 0xE0:
        low = 0xA0
    elif lead == 0xED:
        high = 0x9F
    elif lead == 0xF0:
        low = 0x90
    elif lead == 0xF4:
        high = 0x8F
    bits = lead & (0x7F >> length)
    for index in range(1, length):
        if at + index == end or not low <= <uint8_t>at[index] <= high:
            return -index
        bits = bits << 6 | (at[index] & 0x3F)
        low, high = 0x80, 0xBF
    code[0] = bits
    return length


cdef int put_char(char* to, uint32_t code) noexcept nogil:
    cdef int length = 1 if code < 0x80 else 2 if code < 0x800 else 3 if code < 0x10000 else 4
    cdef int index
    for index in range(length - 1, 0, -1):
        to[index] = <char>(0x80 | (code & 0x3F))
        code >>= 6
    to[0] = <char>(code if length == 1 else code | (0xF00 >> length))
    return length


cdef int read_unicode_escape(const char* at, const char* end, uint32_t* code) noexcept nogil:
    """The length of the backslash-u escape, or pair of them, at `at`; 0 if it is malformed."""
    cdef uint32_t low
    if not read_hex(at + 2, end, 4, code):
        return 0
    if not 0xD800 <= code[0] <= 0xDFFF:
        return 6
    if (
        code[0] < 0xDC00 and end - at >= 12 and at[6] == c'\\' and at[7] == c'u'
        and read_hex(at + 8, end, 4, &low) and 0xDC00 <= low <= 0xDFFF
    ):
        code[0] = 0x10000 + ((code[0] & 0x3FF) << 10 | (low & 0x3FF))
        return 12
    code[0] = REPLACEMENT
    return 6


cdef bint is_utf8(Slice text) noexcept nogil:
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef uint32_t code
    cdef int length
    while at < end:
        length = read_char(at, end, &code)
        if length < 0:
            return False
        at += length
    return True


cdef int write_repaired(Buffer* out, Slice text) except -1 nogil:
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef uint32_t code
    cdef char[4] encoded
    while at < end:
        at += abs(read_char(at, end, &code))
        append(out, encoded, put_char(encoded, code))
    return 0


cdef bint make_utf8(Arena* arena, Slice* text) except -1 nogil:
    """Point padded `text` at a repaired copy, if it needs one. True if it is all ASCII."""
    cdef const char* end = text.data + text.size
    cdef const char* at = find_high(text.data, end)
    cdef uint32_t code
    cdef char* to
    if at == end or is_utf8(between(at, end)):
        return at == end
    at = text.data
    text.data = to = take(arena, 3 * text.size)
    while at < end:
        at += abs(read_char(at, end, &code))
        to += put_char(to, code)
    text.size = to - text.data
    return False


cdef inline char short_escape(uint32_t code) noexcept nogil:
    if code == c'"' or code == c'\\':
        return <char>code
    return c'n' if code == c'\n' else c'r' if code == c'\r' else c't' if code == c'\t' else 0


cdef char* put_escaped_char(char* to, uint32_t code) noexcept nogil:
    if short_escape(code):
        to[0], to[1] = c'\\', short_escape(code)
        return to + 2
    if code < 0x20 or 0x80 <= code < 0xA0:  # Terminals treat the second range as control codes too.
        to[0], to[1], to[2], to[3] = c'\\', c'u', c'0', c'0'
        put_hex(to + 4, code, 2)
        return to + 6
    return to + put_char(to, code)


cdef inline uint64_t without_valid_chars(uint64_t hits, const char* block, const char* end) noexcept nogil:
    """Clear the lowest hits while they are whole characters that JSON holds as they are."""
    cdef const uint8_t* hit
    cdef uint32_t code
    cdef int length
    while hits:
        hit = <const uint8_t*>block + lowest_bit(hits)
        if 0xC3 <= hit[0] < 0xE0 and <const char*>hit + 1 < end and is_continuation(hit[1]):
            length = 2
        elif hit[0] >= 0xE0:
            length = read_char(<const char*>hit, end, &code)
        else:
            break
        if length < 0:
            break
        hits ^= ((<uint64_t>1 << length) - 1) * (hits & -hits)
    return hits


cdef int write_escaped(Buffer* out, const char* at, const char* end) except -1 nogil:
    """Write the inside of a JSON string, and leave room for its closing quote."""
    cdef const char* block
    cdef const char* hit
    cdef size_t size, written
    cdef uint64_t hits
    cdef uint32_t code
    cdef char* to
    while at < end:
        block, size = at, min(<size_t>(end - at), <size_t>BLOCK)
        to, hits = reserve(out, 6 * BLOCK + 8), unplain_bits(block, size)
        written = escape_quotes(to, block, size, hits)
        if written:
            out.size += written
            at += size
            continue
        while hits:
            hit = block + lowest_bit(hits)
            hits &= hits - 1
            memcpy(to, at, BLOCK)
            to += hit - at
            if hit[0] == c'"':
                to[0], to[1] = c'\\', c'"'
                to, at = to + 2, hit + 1
            else:
                at = hit + abs(read_char(hit, end, &code))
                to = put_escaped_char(to, code)
                if at >= block + size:
                    break
                if code >= 0x80:  # In most scripts, more such characters follow.
                    hits = without_valid_chars(hits >> (at - block) << (at - block), block, block + size)
        if at < block + size:
            memcpy(to, at, BLOCK)
            to, at = to + (block + size - at), block + size
        out.size = to - out.data
    return 0


cdef int write_base64(Buffer* out, Slice data) except -1 nogil:
    """Write `data` as a JSON string."""
    cdef const uint8_t* bytes_in = <const uint8_t*>data.data
    cdef char* to = reserve(out, data.size // 3 * 4 + 6)
    cdef size_t done = 0, left
    cdef uint32_t bits
    to[0] = c'"'
    to += 1
    while done < data.size:
        left = data.size - done
        bits = bytes_in[done] << 16
        if left > 1:
            bits |= bytes_in[done + 1] << 8
        if left > 2:
            bits |= bytes_in[done + 2]
        to[0], to[1] = BASE64[bits >> 18], BASE64[bits >> 12 & 63]
        to[2] = BASE64[bits >> 6 & 63] if left > 1 else c'='
        to[3] = BASE64[bits & 63] if left > 2 else c'='
        to += 4
        done += 3
    to[0] = c'"'
    out.size = to + 1 - out.data
    return 0
