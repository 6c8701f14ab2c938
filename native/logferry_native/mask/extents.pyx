"""Finds where a secret value ends in unparsed text. When in doubt, it masks more."""

from libc.string cimport memcmp

from logferry_native.core.memory cimport between
from logferry_native.core.scan cimport find_either
from logferry_native.core.text cimport is_letter
from logferry_native.mask.decoding cimport depth_at, percents_at, spelling_of

cdef enum:
    LONGEST_WORD = 64
    LOOKAHEAD = 256
    LOOKBEHIND = 512

# These are known after any name. After `authorization`, any word can be a scheme.
cdef const char** SCHEMES = [
    b"Bearer", b"Basic", b"Digest", b"Token", b"Splunk", b"ApiKey", b"Negotiate", b"NTLM", b"OAuth", NULL,
]
# These report how a login went, as in `auth=ok from 10.0.0.1`, so they are no scheme.
cdef const char** OUTCOMES = [
    b"ok", b"none", b"null", b"true", b"false", b"yes", b"no", b"on", b"off", b"success", b"succeeded", b"fail",
    b"failed", b"failure", b"error", b"denied", b"accepted", b"rejected", b"enabled", b"disabled", b"required", NULL,
]
# The first words of connection string options that have a space, such as `User Id`.
cdef const char** OPTION_WORDS = [
    b"User", b"Initial", b"Data", b"Integrated", b"Persist", b"Connect", b"Connection", b"Command", b"Application",
    b"Max", b"Min", b"Maximum", b"Minimum", b"SSL", b"Trust", b"Multiple", NULL,
]


cdef const char* skip_word(const View* view, const char* at) noexcept nogil:
    cdef const char* start = at
    while at - start < LONGEST_WORD and in_name(peek(view, at)):
        at += 1
    return at


cdef bint is_listed(const View* view, const char* start, const char* end, const char** words) noexcept nogil:
    while words[0]:
        if <size_t>(end - start) == strlen(words[0]) and has_word(view, start, words[0]):
            return True
        words += 1
    return False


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


cdef const char* skip_shell_quote(const View* view, const Quote* quote) noexcept nogil:
    """A shell puts a quote in a string by closing it, adding an escaped or quoted one, and opening it again.

    Return where the string goes on, or NULL.
    """
    cdef Quote part
    cdef int index
    if quote.byte != c"'" or not read_quote(view, quote.end, &part):
        return NULL
    if part.byte == c'"':
        for index in range(2):
            if not read_quote(view, part.end, &part) or (part.byte == c'"') != index:
                return NULL
    elif width(&part) <= width(quote):
        return NULL
    if read_quote(view, part.end, &part) and are_alike(&part, quote):
        return part.end
    return NULL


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
        elif are_alike(&quote, opening) and skip_shell_quote(view, &quote):
            quote.end = skip_shell_quote(view, &quote)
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


cdef bint starts_spaced_option(const View* view, const char* at) noexcept nogil:
    cdef const char* end = skip_word(view, at)
    if peek(view, end) != c' ' or not is_listed(view, at, end, OPTION_WORDS):
        return False
    while peek(view, end) == c' ' and end - at < LONGEST_WORD:
        end = skip_word(view, end + 1)
    return peek(view, end) == c'='


cdef bint only_punctuation_follows(const Cursor* cursor, const char* at) noexcept nogil:
    """Whether the rest of this word only closes brackets or a sentence, and so hides no more of a secret."""
    cdef const View* view = &cursor.view
    cdef const char* start = at
    cdef Quote quote
    while at - start < LONGEST_WORD and peek(view, at) in b")]},;.":
        at += 1
    if read_quote(view, at, &quote):
        return outer_end(cursor, &quote) != NULL
    if peek(view, at) == c'\\':
        return cursor.depth and peek(view, skip_backslashes(view, at)) in b"nr"
    return is_blank(peek(view, at))


cdef bint ends_member(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    """Whether a value inside brackets ends here: at the closing bracket, or at the comma before the next member."""
    cdef const View* view = &cursor.view
    if at[0] != c',':
        return at[0] == syntax.closer and only_punctuation_follows(cursor, at)
    if peek(view, at + 1) != c' ':
        return syntax.joiner == c',' and starts_pair(view, at + 1)
    return not syntax.whole_line or syntax.separator[0] == c',' or has_word(view, skip_word(view, at + 2), b" ->")


cdef bint closes_element(const View* view, const char* at, const char* separator) noexcept nogil:
    """Whether this is the closing tag of an element that was opened before the value."""
    if not has_word(view, at, b"</"):
        return False
    cdef const char* name = at + 2
    cdef Py_ssize_t size = skip_word(view, name) - name
    if peek(view, name + size) != c'>':
        return False
    at = separator - size
    while at > view.start and separator - at < LOOKBEHIND:
        if at[-1] == c'<' and not memcmp(at, name, size) and not in_name(at[size]):
            return True
        at -= 1
    return False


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
                # The escape owns as many backslashes as the lowest set bit of their count. The rest are the value's.
                return after - ((after - at) & (at - after))
            at = after + (peek(view, after) == c' ')
        elif percents_at(view, at) <= percents and (
            at[0] in b"\r\n"
            or (not syntax.whole_line and is_space(view, at, syntax))
            or (syntax.in_list and at[0] in b",}])")
            or (syntax.in_query and at[0] == c'&')
            or (syntax.joiner and at[0] == syntax.joiner and starts_pair(view, at + 1))
            or (at[0] == c';' and syntax.separator[0] == c'=' and starts_spaced_option(view, at + 1))
            or (syntax.closer and ends_member(cursor, at, syntax))
            or closes_element(view, at, syntax.separator)
        ):
            break
        else:
            at += 1
    return at


cdef const char* skip_gap(const View* view, const char* at, const Syntax* syntax) noexcept nogil:
    """Skip spaces and tabs, plain or escaped."""
    while True:
        if is_space(view, at, syntax) and at[0] in b" \t+":
            at += 1
        elif peek(view, at) == c'\\' and peek(view, skip_backslashes(view, at)) == c't':
            at = skip_backslashes(view, at) + 1
        else:
            return at


cdef const char* skip_scheme(const View* view, const char* start, const Syntax* syntax) noexcept nogil:
    """Where the credentials start, if the value begins with an authentication scheme; otherwise `start`."""
    cdef const char* end = skip_word(view, start)
    cdef const char* credentials = skip_gap(view, end, syntax)
    cdef const char* at = start
    cdef bint is_capital = c'A' <= peek(view, start) <= c'Z', has_digit = False, has_hyphen = False
    if end == start or credentials == end or is_blank(peek(view, credentials)):
        return start
    if is_listed(view, start, end, SCHEMES):
        return credentials
    if not syntax.any_scheme or not is_letter(start[0]) or is_listed(view, start, end, OUTCOMES):
        return start
    if credentials[0] == c'-':  # A flag follows.
        return start
    while at < end:
        has_digit, has_hyphen, at = has_digit or is_digit(at[0]), has_hyphen or at[0] == c'-', at + 1
    if starts_pair(view, credentials):
        return credentials if is_capital and (has_hyphen or not has_digit) else start
    return credentials if is_capital or has_hyphen or not has_digit else start


cdef const char* credentials_end(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    """The end of a token, or of parameters such as `username="bo", response="1f"`."""
    cdef const View* view = &cursor.view
    cdef Syntax rest = syntax[0]
    cdef Quote quote
    while True:
        if starts_pair(view, at):
            at, rest.closer = skip_word(view, at) + 1, 0  # Commas now join parameters, not members.
        if read_opening_quote(cursor, at, &quote):
            at = read_quoted(cursor, &quote, False).end
            if peek(view, at) == c',' and starts_pair(view, at + 1):
                at += 1
                continue
        at = bare_end(cursor, at, &rest)
        if at[-1] != c',' or not is_space(view, at, syntax) or not starts_pair(view, at + 1):
            return at
        at += 1


cdef bint read_php_string(const Cursor* cursor, const char* at, Extent* value) noexcept nogil:
    """Read `string(2) "ab"` or `s:2:"ab"`. PHP escapes no quotes in these, so the stated size comes first."""
    cdef const View* view = &cursor.view
    cdef bint is_dump = has_word(view, at, b"string(")
    cdef Py_ssize_t size = 0
    cdef Quote opening, closing
    if not is_dump and not has_word(view, at, b"s:"):
        return False
    at += 7 if is_dump else 2
    while is_digit(peek(view, at)) and size < view.end - at:
        size, at = size * 10 + (at[0] - c'0'), at + 1
    at = skip_digits(view, at)
    if peek(view, at) not in b"):" or not read_opening_quote(cursor, at + 1 + is_dump, &opening):
        return False
    value[0] = read_quoted(cursor, &opening, False)
    at = opening.end
    for _ in range(min(size, LOOKAHEAD)):
        if at < view.end:
            at = (skip_backslashes(view, at) if cursor.depth else at) + 1  # An outer string's escape is one byte.
    if at > value.secret.data + value.secret.size and read_quote(view, at, &closing) and are_alike(&closing, &opening):
        value[0] = Extent(between(opening.end, closing.start), closing.end, True)
    return True


cdef const char* find_bracket(const Cursor* cursor, const char* at) noexcept nogil:
    """The bracket that opens a value, after any type as in `Some("x")` or `[]string{"x"}`. NULL if there is none."""
    cdef const View* view = &cursor.view
    cdef const char* end = skip_word(view, at + 2 * has_word(view, at, b"[]"))
    cdef Quote quote
    if peek(view, end) in b"({" and read_opening_quote(cursor, end + 1, &quote):
        return end
    return at if peek(view, at) in b"{[(" else <const char*>NULL


cdef Extent read_value(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil:
    """Read the value that starts at `at`."""
    cdef const View* view = &cursor.view
    cdef const char* end
    cdef Extent value
    cdef Quote quote
    if read_opening_quote(cursor, at, &quote):
        return read_quoted(cursor, &quote, syntax.doubles_quotes)
    if read_php_string(cursor, at, &value):
        return value
    end = find_bracket(cursor, at)
    if end:
        end = nested_end(cursor, end)
        if (syntax.whole_line and at[0] == c'(') or not only_punctuation_follows(cursor, end):
            end = bare_end(cursor, end, syntax)  # The brackets were only the start of the secret.
    else:
        end = at if syntax.whole_line else skip_scheme(view, at, syntax)
        end = credentials_end(cursor, end, syntax) if end > at else bare_end(cursor, at, syntax)
    return Extent(between(at, end), end, False)
