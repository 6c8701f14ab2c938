"""Finds where a secret value ends in unparsed text. When in doubt, it masks more."""

from logferry_native.core.memory cimport between
from logferry_native.core.scan cimport find_either
from logferry_native.mask.decoding cimport depth_at, percents_at, spelling_of

cdef enum:
    LONGEST_WORD = 64
    LOOKAHEAD = 256

# These are known after any name. After `authorization`, any word can be a scheme.
cdef const char** SCHEMES = [
    b"Bearer", b"Basic", b"Digest", b"Token", b"Splunk", b"ApiKey", b"Negotiate", b"NTLM", b"OAuth", NULL,
]


cdef const char* skip_word(const View* view, const char* at) noexcept nogil:
    cdef const char* start = at
    while at - start < LONGEST_WORD and in_name(peek(view, at)):
        at += 1
    return at


cdef bint read_quote(const View* view, const char* at, Quote* quote) noexcept nogil:
    """Read a quote and the backslashes before it."""
    cdef const char* mark = skip_backslashes(view, at)
    if peek(view, mark) not in b"\"'":
        return False
    quote[0] = Quote(at, mark + 1, spelling_of(view.marks + (mark - view.start)) if view.marks else 0, mark[0])
    if view.marks and quote.byte == c'"' and not quote.spelling:  # What encodes a backslash encodes this quote too.
        quote.start = mark
        while quote.start > at and not depth_at(view, quote.start - 1):
            quote.start -= 1
    return True


cdef bint may_close(const Quote* quote, const Quote* opening) noexcept nogil:
    """Whether the quote is written like the opening one, after any escaped backslashes of the string's own."""
    cdef Py_ssize_t backslash = 1, extra = width(quote) - width(opening)
    if quote.byte != opening.byte or quote.spelling != opening.spelling or extra < 0:
        return False
    while backslash < width(opening):
        backslash *= 2
    return extra % (2 * backslash) == 0


cdef bint is_doubtful(const Cursor* cursor, int depth, const Quote* quote, const Quote* opening) noexcept nogil:
    """Whether a quote that may close a string inside `depth` others could also be an escaped quote.

    An outer string that does not escape this kind of quote still doubles the backslash before it.
    """
    cdef int index
    for index in range(depth if width(quote) > width(opening) else 0):
        if cursor.strings[index].byte != quote.byte or quote.spelling:
            return True
    return False


cdef int closed_string(const Cursor* cursor, const Quote* quote) noexcept nogil:
    """The index of the open string that the quote is written to close, or -1."""
    cdef int index
    for index in reversed(range(cursor.depth)):
        if may_close(quote, &cursor.strings[index]) and not is_doubtful(cursor, index, quote, &cursor.strings[index]):
            return index
    return -1


cdef bint ends_value(const View* view, const char* at) noexcept nogil:
    return is_blank(peek(view, at)) or at[0] in b",;&|}])>\\\"'/<+"


cdef const char* outer_end(const Cursor* cursor, const Quote* quote) noexcept nogil:
    """If the quote closes a string that contains the name, where that string's text ends; otherwise NULL."""
    cdef char following = peek(&cursor.view, quote.end)
    cdef int index = closed_string(cursor, quote)
    cdef Quote outer
    if index >= 0 and (
        is_blank(following) or following in b",:}])>" or has_word(&cursor.view, quote.end, b"/>")
        or (read_quote(&cursor.view, quote.end, &outer) and 0 <= closed_string(cursor, &outer) < index)
        or (quote.spelling and following in b"&<+")
    ):
        return quote.end - width(&cursor.strings[index])
    return NULL


cdef void advance(Cursor* cursor, const char* to) noexcept nogil:
    cdef const View* view = &cursor.view
    cdef const char* at = cursor.at
    cdef Quote quote
    cdef const char* mark
    cdef char before
    cdef int index
    while at < to:
        mark = find_either(at, to, c'"', c"'")
        while mark > at and mark[-1] == c'\\':
            mark -= 1
        at = mark
        if at >= to or not read_quote(view, at, &quote):
            at = to
        else:
            index, before = closed_string(cursor, &quote), peek(view, at - 1)
            if index >= 0:
                if quote.byte == c'"' or not (is_letter(before) and is_letter(peek(view, quote.end))):
                    cursor.depth = index
            elif cursor.depth < DEEPEST_STRING and (
                not in_name(before) or (before in b"bu" and not in_name(peek(view, at - 2)))
            ):
                cursor.strings[cursor.depth] = quote
                cursor.depth += 1
            at = quote.end
    cursor.at = at


cdef bint read_opening_quote(const Cursor* cursor, const char* at, Quote* quote) noexcept nogil:
    """Read the quote that opens a value, after any prefix such as Python's `b`."""
    if peek(&cursor.view, at) in b"burNE":
        at += 1
    return read_quote(&cursor.view, at, quote) and not outer_end(cursor, quote)


cdef bint closes(const Cursor* cursor, const Quote* quote, const Quote* opening) noexcept nogil:
    """Whether the quote closes a value. A doubtful one does, unless the next of its kind looks like the end."""
    cdef const View* view = &cursor.view
    cdef const char* at = quote.end
    cdef Quote later
    if not may_close(quote, opening):
        return False
    if is_doubtful(cursor, cursor.depth, quote, opening):
        while at < view.end and at - quote.end < LOOKAHEAD:
            if read_quote(view, at, &later) and may_close(&later, opening):
                return width(&later) == width(opening) and not ends_value(view, later.end)
            at = step(view, at) + (at[0] == c'\\')
    return True


cdef Extent read_quoted(const Cursor* cursor, const Quote* opening, bint doubles_quotes) noexcept nogil:
    cdef const View* view = &cursor.view
    cdef const char* start = opening.end + (doubles_quotes and peek(view, opening.end) == opening.byte)
    cdef const char* at = start
    cdef const char* end
    cdef Quote quote, following
    while at < view.end:
        if at[0] not in b"\\\"'" or not read_quote(view, at, &quote):
            at = step(view, at)
            continue
        if doubles_quotes and quote.byte == opening.byte:
            if not has_word(view, at, b'""""'):
                return Extent(between(start, at), quote.end, True)
            quote.end = at + 4
        elif ends_value(view, quote.end) and closes(cursor, &quote, opening):
            if not (
                read_quote(view, quote.end, &following) and may_close(&following, opening)
                and not outer_end(cursor, &following)
            ):
                return Extent(between(start, quote.end - width(opening)), quote.end, True)
            quote.end = following.end  # SQL doubles a quote to escape it.
        elif quote.byte == c'"' and not quote.spelling:  # The value may be cut short.
            end = outer_end(cursor, &quote)
            if end:
                return Extent(between(start, end), end, True)
        at = quote.end
    return Extent(between(start, view.end), view.end, True)


cdef const char* nested_end(const Cursor* cursor, const char* at) noexcept nogil:
    cdef const View* view = &cursor.view
    cdef Py_ssize_t depth = 0
    cdef Quote opening = Quote(at, at, 0, 0), quote
    while at < view.end:
        if read_quote(view, at, &quote):
            if (not opening.byte or (quote.byte == c'"' and not quote.spelling)) and outer_end(cursor, &quote):
                return outer_end(cursor, &quote)
            if not opening.byte:
                opening = quote
            elif closes(cursor, &quote, &opening):
                opening.byte = 0
            at = quote.end
            continue
        if not opening.byte:
            depth += (at[0] in b"{[(") - (at[0] in b"}])")
        at = step(view, at)
        if not depth:
            break
    return at


cdef bint starts_pair(const View* view, const char* at) noexcept nogil:
    """Whether `name=value` starts here, rather than base64 with its padding."""
    cdef const char* end = skip_word(view, at)
    if end == at or peek(view, end) not in b"=[":
        return False
    return peek(view, end + 1) != c'=' and not is_blank(peek(view, end + 1)) and peek(view, end + 1) != c','


cdef bint is_space(const View* view, const char* at, const Syntax* syntax) noexcept nogil:
    if peek(view, at) == c'+':
        return percents_at(view, at) < percents_at(view, syntax.separator) or syntax.separator[0] == c'+'
    return at < view.end and is_blank(at[0]) and depth_at(view, at) <= depth_at(view, syntax.separator)


cdef bint is_escaped_break(const Cursor* cursor, size_t backslashes, char letter, bint whole_line) noexcept nogil:
    """Whether this is a line end or a tab in one of the open strings, and not a backslash in the value."""
    cdef size_t own = backslashes & -backslashes  # Each string around the escape doubles its backslash.
    return own < <size_t>1 << cursor.depth and (letter in b"nr" or (letter == c't' and not whole_line))


cdef const char* bare_end(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    cdef const View* view = &cursor.view
    cdef int percents = percents_at(view, syntax.separator)
    cdef const char* after
    cdef Quote quote
    while at < view.end:
        if in_name(at[0]):
            at += 1
        elif read_quote(view, at, &quote):
            after = outer_end(cursor, &quote)
            if after:
                return after
            at = quote.end
        elif at[0] == c'\\':
            after = skip_backslashes(view, at)
            if is_escaped_break(cursor, after - at, peek(view, after), syntax.whole_line):
                return after - ((after - at) & (at - after))
            at = after + (peek(view, after) == c' ')
        elif percents_at(view, at) <= percents and (
            at[0] in b"\r\n"
            or (not syntax.whole_line and is_space(view, at, syntax))
            or (syntax.in_list and at[0] in b",}])")
            or (syntax.in_query and at[0] == c'&')
            or (syntax.joiner and at[0] == syntax.joiner and starts_pair(view, at + 1))
            or (has_word(view, at, b"</") and peek(view, skip_word(view, at + 2)) == c'>')
        ):
            break
        else:
            at += 1
    return at


cdef const char* skip_scheme(const View* view, const char* start, const Syntax* syntax) noexcept nogil:
    """Where the credentials start, if the value begins with an authentication scheme; otherwise `start`."""
    cdef const char* end = skip_word(view, start)
    cdef const char* at = start
    cdef bint is_capital = c'A' <= peek(view, start) <= c'Z', has_digit = False, has_hyphen = False
    cdef int index = 0
    if end == start or not is_space(view, end, syntax) or end[0] not in b" +" or is_blank(peek(view, end + 1)):
        return start
    while SCHEMES[index]:
        if <size_t>(end - start) == strlen(SCHEMES[index]) and has_word(view, start, SCHEMES[index]):
            return end + 1
        index += 1
    if not syntax.any_scheme or not is_letter(start[0]) or has_word(view, start, b"None "):
        return start
    if peek(view, end + 1) == c'-':  # A flag follows.
        return start
    while at < end:
        has_digit, has_hyphen, at = has_digit or is_digit(at[0]), has_hyphen or at[0] == c'-', at + 1
    if starts_pair(view, end + 1):
        return end + 1 if is_capital and (has_hyphen or not has_digit) else start
    return end + 1 if is_capital or has_hyphen or not has_digit else start


cdef const char* credentials_end(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    """The end of a token, or of parameters such as `username="bo", response="1f"`."""
    cdef const View* view = &cursor.view
    cdef Quote quote
    while True:
        if starts_pair(view, at):
            at = skip_word(view, at) + 1
        if read_opening_quote(cursor, at, &quote):
            at = read_quoted(cursor, &quote, False).end
            if peek(view, at) == c',' and starts_pair(view, at + 1):
                at += 1
                continue
        at = bare_end(cursor, at, syntax)
        if at[-1] != c',' or not is_space(view, at, syntax) or not starts_pair(view, at + 1):
            return at
        at += 1


cdef Extent read_value(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    """Read the value that starts at `at`."""
    cdef const View* view = &cursor.view
    cdef const char* end = skip_word(view, at)
    cdef Syntax rest = syntax[0]
    cdef Quote quote
    if read_opening_quote(cursor, at, &quote):
        return read_quoted(cursor, &quote, syntax.doubles_quotes)
    if peek(view, at) in b"{[(" or (peek(view, end) == c'(' and read_opening_quote(cursor, end + 1, &quote)):
        rest.in_list, rest.whole_line = True, syntax.whole_line and at[0] == c'('
        end = bare_end(cursor, nested_end(cursor, end), &rest)  # `end` skips the name in a repr such as Some("x").
    else:
        end = at if syntax.whole_line else skip_scheme(view, at, syntax)
        end = credentials_end(cursor, end, syntax) if end > at else bare_end(cursor, at, syntax)
    return Extent(between(at, end), end, False)
