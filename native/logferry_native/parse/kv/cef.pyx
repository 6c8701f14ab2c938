"""CEF as devices write it, which is looser than its specification."""

from libc.string cimport memcmp, strchr, strlen

from logferry_native.core.memory cimport between, take
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport is_digit
from logferry_native.parse.kv.escapes cimport is_in_windows_path

# These name accounts and files, so the \n of CORP\nina is no line break.
cdef const char** ONE_LINE_KEYS = [
    b"suser", b"duser", b"sproc", b"dproc", b"fname", b"filePath", b"oldFileName", b"oldFilePath", NULL,
]


cdef inline bint in_cef_name(char byte) noexcept nogil:
    return is_digit(byte) or c'a' <= (byte | 0x20) <= c'z' or (byte and strchr(b"_.-[]", byte) != NULL)


cdef bint starts_cef_pair(const char* start, const char* end) noexcept nogil:
    """Whether `name=` or `name =value` is at `start`. In prose, such as `a = b` and `a == b`, no pair starts."""
    cdef const char* at = start
    while at < end and in_cef_name(at[0]):
        at += 1
    if at == start or at == end:
        return False
    if at[0] == c'=':
        return True
    at = skip_spaces(at, end)
    return end - at > 1 and at[0] == c'=' and at[1] != c' ' and at[1] != c'='


cdef inline const char* skip_spaces(const char* at, const char* end) noexcept nogil:
    while at < end and at[0] == c' ':
        at += 1
    return at


cdef const char* find_version(const char* at, const char* end) noexcept nogil:
    """The digit after the first `CEF:` that has one, or NULL."""
    while True:
        at = find_byte(at, end, c'C')
        if end - at <= 4:
            return NULL
        if memcmp(at, b"CEF:", 4):
            at += 1
            continue
        at = skip_spaces(at + 4, end)
        if at < end and is_digit(at[0]):
            return at


cdef int cut_cef_header(Arena* arena, Slice* text, Slice* fields) except -1 nogil:
    """Give the header's fields, and leave only the extension in `text`. Returns how many there are."""
    cdef const char* end = text.data + text.size
    cdef const char* at = find_version(text.data, end)
    cdef const char* start
    cdef int count = 0, index
    while at and at < end and count < CEF_HEADER_FIELDS:
        start = at
        while at < end and at[0] != c'|':
            at += 2 if at[0] == c'\\' and at + 1 < end else 1
        fields[count] = between(start, at)
        count += 1
        at += at < end
    if not count or fields[0].data + fields[0].size == end:
        return 0
    if count < CEF_HEADER_FIELDS or fields[count - 1].data + fields[count - 1].size == end:
        at = end_short_header(fields, &count, end)
    for index in range(count):
        decode(arena, &fields[index], c'|', False)
    text[0] = between(at, end)
    return count


cdef const char* end_short_header(Slice* fields, int* count, const char* end) noexcept nogil:
    """A header that lacks some of its bars ends where the first pair starts. Returns that place."""
    cdef Slice* last = &fields[count[0] - 1]
    cdef const char* at
    cdef int index
    for index in range(1, count[0]):
        if starts_cef_pair(skip_spaces(fields[index].data, end), end):
            count[0] = index
            return fields[index].data
    if last.data + last.size < end:  # The text ends with a bar.
        return end
    at = find_byte(last.data, end, c' ')
    while at < end and not starts_cef_pair(at + 1, end):
        at = find_byte(at + 1, end, c' ')
    last.size = at - last.data
    return at


cdef int decode_cef_value(Arena* arena, Slice key, Slice* text) except -1 nogil:
    cdef const char** name = ONE_LINE_KEYS
    if find_byte(text.data, text.data + text.size, c'\\') == text.data + text.size:
        return 0
    while name[0] and not (strlen(name[0]) == key.size and memcmp(name[0], key.data, key.size) == 0):
        name += 1
    return decode(arena, text, c'=', name[0] == NULL)


cdef bint is_escaped_text(Slice text, bint has_lines) noexcept nogil:
    """Whether every backslash starts an escape. If one does not, the writer left them all as they were."""
    cdef const char* end = text.data + text.size
    cdef const char* at = find_byte(text.data, end, c'\\')
    while at < end:
        if end - at < 2 or is_in_windows_path(text.data, at, end):
            return False
        if not (at[1] in b"\\=|" or (has_lines and at[1] in b"nr")):
            return False
        at = find_byte(at + 2, end, c'\\')
    return True


cdef int decode(Arena* arena, Slice* text, char delimiter, bint has_lines) except -1 nogil:
    """Point `text` at its decoded copy. The delimiter, which is | in the header and = after it, is always decoded."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef bint is_escaped
    cdef char letter
    cdef char* to
    if find_byte(at, end, c'\\') == end:
        return 0
    is_escaped = is_escaped_text(text[0], has_lines)
    text.data = to = take(arena, text.size)
    while at < end:
        letter = at[1] if at[0] == c'\\' and end - at > 1 else 0
        if letter == delimiter or (is_escaped and letter in b"\\nr"):
            to[0] = c'\n' if letter == c'n' else c'\r' if letter == c'r' else letter
            at += 2
        else:
            to[0] = at[0]
            at += 1
        to += 1
    text.size = to - text.data
    return 0
