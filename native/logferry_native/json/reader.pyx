"""A strict reader of padded JSON text (RFC 8259), which leaves numbers as they are spelled."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp

from logferry_native.core.key_tree cimport (
    FastWalk, KeyPath, begin_fast_walk, end_fast_walk, find_child, take_value,
)
from logferry_native.core.memory cimport append_byte, between, contents, keep, take
from logferry_native.core.rows cimport BOOLEAN, JSON_NULL, NESTED, NUMBER, TEXT, Kind
from logferry_native.core.scan cimport find_unplain, likely, next_unplain
from logferry_native.core.stop_bitmap cimport StopBitmap, next_stop
from logferry_native.core.text cimport (
    REPLACEMENT, is_digit, put_char, read_char, read_unicode_escape, starts_with_bom, write_json_string,
)

cdef enum:  # Flags for what the skip_ functions have seen.
    ESCAPES = 1
    UNTIDY = 2  # white space, or a character that the encoder would not write as it stands


cdef inline bint is_space(char byte) noexcept nogil:
    return <uint8_t>byte <= c' ' and (byte == c' ' or byte == c'\n' or byte == c'\t' or byte == c'\r')


cdef inline const char* skip_space(const char* at, const char* end, int* seen) noexcept nogil:
    while at < end and is_space(at[0]):
        seen[0] |= UNTIDY
        at += 1
    return at


cdef inline int read_escape(const char* at, const char* end, uint32_t* code) noexcept nogil:
    """The escape's length, or 0."""
    cdef char letter = at[1] if end - at > 1 else 0
    if letter == c'u':
        return read_unicode_escape(at, end, code)
    if letter == c'"' or letter == c'\\' or letter == c'/':
        code[0] = letter
    else:
        code[0] = (
            10 if letter == c'n' else 9 if letter == c't' else 13 if letter == c'r'
            else 8 if letter == c'b' else 12 if letter == c'f' else 0
        )
    return 2 if code[0] else 0


# Each skip_ function starts at a token's first byte, and returns the token's end, or NULL if it is malformed.

cdef const char* skip_string_slow(const char* at, const char* end, int* seen) noexcept nogil:
    cdef uint32_t code = 0
    cdef int length
    while at < end:
        if at[0] == c'"':
            return at + 1
        if at[0] == c'\\':
            length = read_escape(at, end, &code)
            if not length:
                return NULL
            seen[0] |= ESCAPES | (UNTIDY if code == REPLACEMENT else 0)
        else:
            length = read_char(at, end, &code)
            if code < 0x20:
                return NULL
            if length < 0 or code < 0xA0:
                seen[0] |= UNTIDY
        at = find_unplain(at + abs(length), end)
    return NULL


cdef inline const char* skip_string(const char* at, const char* end, int* seen) noexcept nogil:
    at = find_unplain(at + 1, end)
    return at + 1 if at < end and at[0] == c'"' else skip_string_slow(at, end, seen)


cdef inline const char* skip_top_string(JsonReader* reader, const char* at, int* seen) noexcept nogil:
    at = next_unplain(&reader.window, at + 1, reader.end)
    return at + 1 if at < reader.end and at[0] == c'"' else skip_string_slow(at, reader.end, seen)


cdef inline const char* skip_digits(const char* at, const char* end) noexcept nogil:
    cdef const char* start = at
    while at < end and is_digit(at[0]):
        at += 1
    return at if at > start else NULL


cdef const char* skip_number(const char* at, const char* end) noexcept nogil:
    at += at[0] == c'-'
    at = at + 1 if at < end and at[0] == c'0' else skip_digits(at, end)
    if at and at < end and at[0] == c'.':
        at = skip_digits(at + 1, end)
    if at and at < end and (at[0] == c'e' or at[0] == c'E'):
        at += 1
        at = skip_digits(at + (at < end and (at[0] == c'+' or at[0] == c'-')), end)
    return at


cdef inline const char* skip_word(const char* at, const char* end, const char* word, int size) noexcept nogil:
    return at + size if end - at >= size and memcmp(at, word, size) == 0 else NULL


cdef inline const char* skip_colon(const char* at, const char* end, int* seen) noexcept nogil:
    at = skip_space(at, end, seen)
    return skip_space(at + 1, end, seen) if at < end and at[0] == c':' else NULL


cdef const char* skip_nested(const char* at, const char* end, int depth, int* seen) noexcept nogil:
    cdef char closer = c'}' if at[0] == c'{' else c']'
    cdef Kind kind
    if depth > MAX_DEPTH:
        return NULL
    at = skip_space(at + 1, end, seen)
    if at < end and at[0] == closer:
        return at + 1
    while at < end:
        if closer == c'}':
            at = skip_string(at, end, seen) if at[0] == c'"' else NULL
            at = skip_colon(at, end, seen) if at else NULL
        at = skip_value(at, end, depth + 1, &kind, seen) if at else NULL
        if not at:
            break
        at = skip_space(at, end, seen)
        if at < end and at[0] == closer:
            return at + 1
        if at == end or at[0] != c',':
            break
        at = skip_space(at + 1, end, seen)
    return NULL


cdef inline const char* skip_value(
    const char* at, const char* end, int depth, Kind* kind, int* seen
) noexcept nogil:
    if at == end:
        return NULL
    if at[0] == c'"':
        kind[0] = TEXT
        return skip_string(at, end, seen)
    if at[0] == c'{' or at[0] == c'[':
        kind[0] = NESTED
        return skip_nested(at, end, depth, seen)
    if at[0] == c't' or at[0] == c'f':
        kind[0] = BOOLEAN
        return skip_word(at, end, b"true", 4) if at[0] == c't' else skip_word(at, end, b"false", 5)
    if at[0] == c'n':
        kind[0] = JSON_NULL
        return skip_word(at, end, b"null", 4)
    kind[0] = NUMBER
    return skip_number(at, end)


cdef int unescape(Arena* arena, Slice* text) except -1 nogil:
    """Decode the inside of a string that skip_string accepted."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef char* to = take(arena, text.size)
    cdef uint32_t code = 0
    text.data = to
    while at < end:
        if at[0] == c'\\':
            at += read_escape(at, end, &code)
            to += put_char(to, code)
        else:
            to[0] = at[0]
            to += 1
            at += 1
    text.size = to - text.data
    return 0


cdef int tidy(JsonReader* reader, Slice* text) except -1 nogil:
    """Rewrite a valid nested value so that the encoder may copy it as it is."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef const char* after
    cdef Slice inside
    cdef int seen
    reader.scratch.size = 0
    while at < end:
        if at[0] == c'"':
            seen = 0
            after = skip_string(at, end, &seen)
            inside = between(at + 1, after - 1)
            if seen & ESCAPES:
                unescape(reader.arena, &inside)
            write_json_string(reader.scratch, inside)
            at = after
        else:
            if not is_space(at[0]):
                append_byte(reader.scratch, at[0])
            at += 1
    text[0] = contents(reader.scratch)
    return keep(reader.arena, text)


cdef inline ReadStatus read_value(JsonReader* reader, const char* at, int depth, Value* value) except FAILED nogil:
    cdef int seen = 0
    if at < reader.end and at[0] == c'"':
        value.kind, reader.at = TEXT, skip_top_string(reader, at, &seen)
    else:
        reader.at = skip_value(at, reader.end, depth, &value.kind, &seen)
    if not reader.at:
        return MALFORMED
    if value.kind == TEXT:
        value.text = between(at + 1, reader.at - 1)
        if seen & ESCAPES:
            unescape(reader.arena, &value.text)
    else:
        value.text = between(at, reader.at)
        if seen & UNTIDY:
            tidy(reader, &value.text)
    return FOUND


cdef ReadStatus read_value_slow(JsonReader* reader, const char* at, Value* value) except FAILED nogil:
    """Read a member's value. This is not inline, so that the fast path's loop keeps its registers."""
    return read_value(reader, at, 2, value)


cdef bint open_reader(JsonReader* reader, Slice text, char opener) noexcept nogil:
    """False unless the text begins with `opener`. The caller sets `arena` and `scratch`."""
    cdef int seen = 0
    reader.end = text.data + text.size
    reader.at = skip_space(text.data + (3 if starts_with_bom(text.data, reader.end) else 0), reader.end, &seen)
    reader.closer = c'}' if opener == c'{' else c']'
    reader.started, reader.window.start = False, 0
    return reader.at < reader.end and reader.at[0] == opener


cdef ReadStatus read_next(JsonReader* reader, Slice* name, Value* value) except FAILED nogil:
    """FINISHED means that the whole text was valid. Do not call again after it, or after MALFORMED."""
    cdef const char* end = reader.end
    cdef const char* after
    cdef int seen = 0
    cdef const char* at = skip_space(reader.at + (not reader.started), end, &seen)
    if at == end:
        return MALFORMED
    if at[0] == reader.closer:
        return FINISHED if skip_space(at + 1, end, &seen) == end else MALFORMED
    if reader.started:
        if at[0] != c',':
            return MALFORMED
        at = skip_space(at + 1, end, &seen)
    reader.started = True
    if reader.closer == c'}':
        after = skip_top_string(reader, at, &seen) if at < end and at[0] == c'"' else NULL
        if not after:
            return MALFORMED
        name[0] = between(at + 1, after - 1)
        if seen & ESCAPES:
            unescape(reader.arena, name)
        at = skip_colon(after, end, &seen)
        if not at:
            return MALFORMED
    reader.value_at = at
    return read_value(reader, at, 2, value)


cdef int take_members_fast(JsonReader* reader, KeyTree tree, Walk* walk, Rows* rows) except -1 nogil:
    """The fast path: add an object's members for as long as the key tree predicts their keys. read_next reads
    the rest.
    """
    cdef StopBitmap stops = walk.stops
    cdef const char* text = stops.text
    cdef size_t done = reader.at - text, size = reader.end - text, at, stop
    cdef KeyPath* child
    cdef FastWalk fast
    cdef Value value
    begin_fast_walk(&fast, tree, walk, rows)
    while True:
        child = find_child(fast.path, text + done, size - done)
        if not child:
            break
        at = done + child.key_text.size
        stop = next_stop(stops, at + 1)
        if likely(text[at] == c'"' and text[stop] == c'"' and stop < size):
            take_value(&fast, child, between(text + at + 1, text + stop), TEXT, True)
            done = stop + 1
        elif read_value_slow(reader, text + at, &value) == FOUND:
            take_value(&fast, child, value.text, value.kind, False)
            done = reader.at - text
        else:
            break
    end_fast_walk(&fast, walk, rows)
    reader.at, reader.started = text + done, rows.field_count > 0
    return 0


cdef ReadStatus read_whole(JsonReader* reader, Value* value) except FAILED nogil:
    """Read all of an opened reader's text as one value. Returns FINISHED or MALFORMED."""
    cdef int seen = 0
    if read_value(reader, reader.at, 1, value) == FOUND and skip_space(reader.at, reader.end, &seen) == reader.end:
        return FINISHED
    return MALFORMED


cdef const char* read_first(JsonReader* reader, Slice text, Value* value) except? NULL nogil:
    """Read the JSON value that the text starts with. Returns its end, or NULL if it is malformed."""
    open_reader(reader, text, 0)
    read_value(reader, reader.at, 1, value)
    return reader.at


cdef ReadStatus read_document(JsonReader* reader, Slice text, Value* value) except FAILED nogil:
    """Read text that holds one JSON value of any kind. Returns FINISHED or MALFORMED."""
    open_reader(reader, text, 0)
    return read_whole(reader, value)
