"""Finds where a secret value ends in unparsed text. When in doubt, it masks more."""

from libc.string cimport strchr, strlen

from logferry_native.core.memory cimport between


cdef extern from "<strings.h>" nogil:
    int strncasecmp(const char* a, const char* b, size_t size)

cdef const char** SCHEMES = [b"Bearer ", b"Basic ", b"Digest ", b"Token ", b"Splunk ", b"ApiKey ", NULL]


cdef inline bint is_one_of(char byte, const char* bytes_) noexcept nogil:
    return byte and strchr(bytes_, byte) != NULL


cdef inline bint is_blank(char byte) noexcept nogil:
    return <unsigned char>byte <= c' '


cdef inline const char* skip_backslashes(const char* at, const char* end) noexcept nogil:
    while at < end and at[0] == c'\\':
        at += 1
    return at


cdef inline bint ends_value(const char* at, const char* end) noexcept nogil:
    return at == end or is_blank(at[0]) or is_one_of(at[0], b",;&|}])>\\\"'")


cdef const char* closing_quote(const char* at, const char* end, char quote, size_t depth) noexcept nogil:
    """Where the closing quote begins. In text that is itself escaped, it has `depth` backslashes too."""
    cdef const char* run
    while at < end:
        run, at = at, skip_backslashes(at, end)
        if at < end and at[0] == quote and <size_t>(at - run) % (2 * depth + 2) == depth:
            return at - depth
        at += 1
    return end


cdef const char* quoted_end(const char* at, const char* end, char quote, size_t depth) noexcept nogil:
    at = closing_quote(at, end, quote, depth)
    while at < end and not ends_value(at + depth + 1, end):
        at = closing_quote(at + depth + 1, end, quote, depth)
    return at


cdef const char* nested_end(const char* at, const char* end) noexcept nogil:
    cdef const char* quote
    cdef size_t depth = 0
    while at < end:
        quote = skip_backslashes(at, end)
        if quote < end and (quote[0] == c'"' or quote[0] == c"'"):
            at = min(skip_backslashes(closing_quote(quote + 1, end, quote[0], quote - at), end) + 1, end)
            continue
        depth += is_one_of(at[0], b"{[") - is_one_of(at[0], b"}]")
        at = max(at + 1, quote)
        if not depth:
            break
    return at


cdef const char* bare_end(const char* at, const char* end, const char* stops, bint whole_line) noexcept nogil:
    while at < end and not is_one_of(at[0], stops):
        if at[0] == c'\\' and at + 1 < end:
            at += 1
        elif at[0] == c'\n' or at[0] == c'\r' or (is_blank(at[0]) and not whole_line):
            break
        elif at[0] == c'"' and (at + 1 == end or is_blank(at[1]) or is_one_of(at[1], b",}]")):
            break  # This quote closes the string that contains the key.
        at += 1
    return at


cdef Slice value_after_key(Slice text, Slice key) noexcept nogil:
    """The value that follows `key`, which covers the key's name, its separator and any spaces."""
    cdef const char* end = text.data + text.size
    cdef const char* start = key.data + key.size
    cdef const char* at = skip_backslashes(start, end)
    cdef const char* separator = start
    cdef const char* name = key.data
    cdef int index = 0
    if at < end and (at[0] == c'"' or at[0] == c"'"):
        return between(at + 1, quoted_end(at + 1, end, at[0], at - start))
    while separator > key.data + 1 and is_blank(separator[-1]):
        separator -= 1
    if start < end and is_one_of(start[0], b"{["):
        return between(start, bare_end(nested_end(start, end), end, b",}]", False))
    if separator[-1] == c':' and separator > key.data + 1 and is_one_of(separator[-2], b"\"'"):
        return between(start, bare_end(start, end, b",}]", False))  # a JSON number or word
    while name > text.data and key.data - name < 64 and not is_blank(name[-1]) and not is_one_of(name[-1], b"?&="):
        name -= 1
    if name > text.data and is_one_of(name[-1], b"?&"):
        return between(start, bare_end(start, end, b"&", False))
    at = start
    while SCHEMES[index]:
        if <size_t>(end - start) > strlen(SCHEMES[index]) and strncasecmp(start, SCHEMES[index], strlen(SCHEMES[index])) == 0:
            at = start + strlen(SCHEMES[index])
        index += 1
    return between(start, bare_end(at, end, b"", separator[-1] == c':' and separator < start))
