"""Finds secret names in decoded text, and tells from the syntax around each where its value is."""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memset, strlen

from logferry_native.core.memory cimport append, between
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport is_continuation, is_digit
from logferry_native.mask.decoding cimport depth_at, original_of, percents_at
from logferry_native.mask.extents cimport (
    Extent, advance, are_alike, has_word, in_name, is_blank, is_letter, outer_end, peek, read_opening_quote, read_quote,
    read_value, skip_backslashes, step, width,
)
from logferry_native.values.regex cimport MATCHED, NO_MATCH, Match, after_match, must_match

cdef enum:  # These bound the work for each name, which keeps a search linear.
    LONGEST_NAME = 128
    LONGEST_GAP = 512  # Between a name and the label of its value, or the end of its tag.
    MOST_EARLIER_LABELS = 8
    MOST_UNCLOSED_ELEMENTS = 16

cdef const char** NAME_LABELS = [b"name", b"key", b"field", b"header", b"param", NULL]
cdef Slice NO_QUOTE = between(NULL, NULL)


cdef int by_start(const void* left, const void* right) noexcept nogil:
    """Order things that begin with a Slice."""
    cdef const char* a = (<const Slice*>left).data
    cdef const char* b = (<const Slice*>right).data
    return (a > b) - (a < b)


cdef bint ends_in_name_label(const View* view, const char* end) noexcept nogil:
    cdef int index = 0
    while NAME_LABELS[index]:
        if has_word(view, end - strlen(NAME_LABELS[index]), NAME_LABELS[index]):
            return True
        index += 1
    return False


cdef const char* skip_spaces(const View* view, const char* at, bint line_ends) noexcept nogil:
    """Skip white space, plain or escaped. Before an encoded byte or a quote, `+` is a space too."""
    cdef const char* after
    while at < view.end:
        after = skip_backslashes(view, at)
        if after > at and peek(view, after) in b"nrt" and line_ends:
            at = after + 1
        elif at[0] in b" \t" or (line_ends and at[0] in b"\r\n"):
            at += 1
        elif at[0] == c'+' and (
            percents_at(view, at - 1) > percents_at(view, at)
            or (peek(view, at + 1) in b"=:" and percents_at(view, at + 1) > percents_at(view, at))
            or at[-1] == c'+'
        ):
            at += 1
        else:
            break
    return at


cdef const char* skip_back(const View* view, const char* at, bint separators) noexcept nogil:
    """Go back over quotes and white space, and over separators if asked to."""
    cdef const char* start = at
    while at > view.start and start - at < LONGEST_NAME:
        if at[-1] in b"nrt" and peek(view, at - 2) == c'\\':
            at -= 2
        elif at[-1] in b"bu" and peek(view, at) in b"\\\"'" and not in_name(peek(view, at - 2)):
            at -= 1
        elif is_blank(at[-1]) or at[-1] in b"\\\"'+" or (separators and at[-1] in b":=>"):
            at -= 1
        else:
            break
    return at


cdef const char* skip_closers(const View* view, const char* at, Quote* quote) noexcept nogil:
    """Skip what may close a name, as in `user["password"][0]`. `quote.byte` is 0 if no quote is among it."""
    cdef const char* start = at
    cdef const char* index
    quote[0] = Quote(at, at, 0, 0)
    while at - start < LONGEST_NAME:
        if read_quote(view, at, quote):
            at = quote.end
            continue
        index = at + (peek(view, at) == c'[')
        while index > at and is_digit(peek(view, index)):
            index += 1
        if peek(view, index) != c']':
            break
        at = index + 1
    return at


cdef const char* read_separator(const View* view, const char* at, const Quote* quote, Syntax* syntax) noexcept nogil:
    """Read `=`, `:` or the like after a name. Return where the value starts, or NULL."""
    cdef const char* end
    at = skip_spaces(view, at, False)
    if peek(view, at) not in b"=:":
        return NULL
    end = at + 1 + (has_word(view, at, b"=>") or has_word(view, at, b":= ") or has_word(view, at, b"== "))
    syntax.separator, syntax.in_list = at, quote.byte and at[0] == c':'
    syntax.doubles_quotes = (
        quote.byte == c'"' and quote.start[-1] == c'"' and peek(view, quote.start - 2) != c'\\'
        and depth_at(view, quote.start - 1) == depth_at(view, quote.end - 1)
    )
    at = skip_spaces(view, end, syntax.in_list)
    syntax.whole_line = end[-1] == c':' and at > end and not quote.byte
    return at


cdef const char* read_value_label(const View* view, const char* at, const Quote* style, Syntax* syntax) noexcept nogil:
    """Read `value=`, `"value":` or the like, quoted as `style` is. Return where the value starts, or NULL."""
    cdef Quote quote
    if not has_word(view, at, b"value"):
        return NULL
    at = skip_closers(view, at + 5 + has_word(view, at, b"values"), &quote)
    if not are_alike(&quote, style):
        return NULL
    return read_separator(view, at, &quote, syntax)


cdef const char* tag_end(const View* view, const char* at) noexcept nogil:
    """Where an element's content starts, given a place in its opening tag. NULL if it has none."""
    cdef const char* start = at
    while at < view.end and at - start < LONGEST_GAP and at[0] != c'<':
        if at[0] == c'>':
            return <const char*>NULL if at[-1] == c'/' else at + 1
        at += 1
    return NULL


cdef Slice tag_before(const View* view, const char* at) noexcept nogil:
    """The name of the opening tag that `at` is in, or an empty slice."""
    cdef const char* start = at
    cdef const char* end
    while start > view.start and at - start < LONGEST_GAP and start[-1] not in b"<>":
        start -= 1
    end = start
    if peek(view, start - 1) == c'<':
        while end - start < LONGEST_NAME and (in_name(peek(view, end)) or peek(view, end) == c':'):
            end += 1
    return between(start, end)


cdef inline Slice quote_for_value(const Syntax* syntax, const Quote* of_name) noexcept nogil:
    """In JSON and its like, a replacement that needs quotes gets those of the name."""
    return between(of_name.start, of_name.end) if syntax.in_list else NO_QUOTE


cdef inline bint is_word(const View* view, Slice text, const char* word) noexcept nogil:
    return text.size == strlen(word) and has_word(view, text.data, word)


cdef bint is_opened_by(const View* view, const char* start, const Quote* closing) noexcept nogil:
    """Whether a quote like the closing one is just before `start`."""
    cdef const char* at = start - width(closing)
    cdef Quote opening
    if at < view.start or peek(view, at - 1) == c'\\':
        return False
    return read_quote(view, at, &opening) and are_alike(&opening, closing)


cdef bint is_list_of_names(const Cursor* cursor, const char* at) noexcept nogil:
    """Whether a short word and then a third item follow, as in `["password", "email", "age"]`."""
    cdef const View* view = &cursor.view
    cdef Quote quote
    if not read_opening_quote(cursor, at, &quote):
        return False
    at = quote.end
    while at - quote.end < LONGEST_NAME and (is_letter(peek(view, at)) or peek(view, at) == c'_'):
        at += 1
    return read_quote(view, at, &quote) and peek(view, quote.end) == c','


@cython.final
cdef class Finder:
    def __cinit__(self, Regex name not None):
        self.name, self.decoder, self.secrets = name, Decoder(), Scratch()

    cdef bint is_secret_name(self, Slice name, bint is_ascii) except -1 nogil:
        """Whether a field of this name is secret. Like all text here, it must be padded, valid UTF-8."""
        cdef View* view = &self.cursor.view
        cdef Slice found
        cdef Quote quote
        self.decoder.decode(name, is_ascii, view)
        name = between(view.start, view.end)
        cdef const char* at = view.start
        cdef Match match
        while at < view.end:
            match = self.name.search(name, at, &found, view.is_ascii)
            if match != MATCHED:
                return match != NO_MATCH  # If the regex gave up, assume the worst.
            at = after_match(name, found)
            if skip_closers(view, at, &quote) == view.end:
                return True
        return False

    cdef int find(self, Slice text, bint is_ascii, bint only_pairs) except -1 nogil:
        """Fill `secrets`. With `only_pairs`, the text is JSON, and only names that are whole strings count."""
        cdef View* view = &self.cursor.view
        cdef Slice found
        self.decoder.decode(text, is_ascii, view)
        text = between(view.start, view.end)
        cdef const char* at = view.start
        self.cursor.at, self.cursor.depth, self.has_names = at, 0, False
        self.secrets.buffer.size, self.last_label, self.last_value, self.unclosed_elements = 0, at, at, 0
        while at < view.end and must_match(self.name.search(text, at, &found, view.is_ascii)):
            at, self.has_names = self.after_name(found, only_pairs), True
            while at < view.end and is_continuation(at[0]):
                at += 1
        if self.secrets.buffer.size > sizeof(Secret):
            qsort(self.secrets.buffer.data, self.secrets.buffer.size // sizeof(Secret), sizeof(Secret), by_start)
        return 0

    cdef const char* after_name(self, Slice name, bint only_pairs) except NULL nogil:
        """Add the secret that goes with a name, if there is one. Return where the search goes on."""
        cdef Cursor* cursor = &self.cursor
        cdef const View* view = &cursor.view
        cdef const char* start = name.data
        cdef const char* end = name.data + name.size
        cdef const char* at
        cdef const char* before
        cdef Syntax syntax
        cdef Quote quote, opening
        cdef const char* closed = skip_closers(view, end, &quote)
        memset(&syntax, 0, sizeof(syntax))
        syntax.any_scheme = has_word(view, end - 13, b"authorization") or has_word(view, end - 4, b"auth")
        while name.data - start < LONGEST_NAME and in_name(peek(view, start - 1)):
            start -= 1
        advance(cursor, end)
        if quote.byte == c'"' and outer_end(cursor, &quote) > quote.start:  # The name goes on with a backslash.
            return end

        at = read_separator(view, closed, &quote, &syntax)
        if only_pairs and (at or quote.byte != c'"' or quote.spelling or width(&quote) > 1):
            return end
        if at:  # password=x
            before = start
            while before > view.start and start - before < LONGEST_NAME and (
                in_name(before[-1]) or before[-1] in b"[]"
            ):
                before -= 1
            if syntax.separator[0] == c'=':
                syntax.in_query = peek(view, before - 1) in b"?&"
                if peek(view, before - 1) == c';':
                    syntax.joiner = c';'
                elif peek(view, before - 1) != c' ' or closed > end:
                    syntax.joiner = c'&'
            return self.add_value(at, &syntax, quote_for_value(&syntax, &quote))

        cdef bint is_flag = start[0] == c'-' and not has_word(view, start, b"--no-")
        cdef Slice tag = tag_before(view, start) if peek(view, start - 1) in b"<:" else NO_QUOTE
        if tag.size and tag.data + tag.size == end:  # <password>x</password>
            at = tag_end(view, end)
            return self.add_content(tag, at) if at else self.add_sibling(name, end, &quote, syntax.any_scheme)

        before = skip_back(view, start, False)
        cdef bint is_string = quote.byte and is_opened_by(view, start, &quote)
        if is_string:
            advance(cursor, closed)
        if peek(view, before - 1) in b":=>" and ends_in_name_label(view, skip_back(view, before, True)):
            # name=password value=x
            skip_closers(view, skip_back(view, before, True), &opening)
            return self.add_sibling(name, quote.end if is_string else end, &opening, syntax.any_scheme)

        if is_string:  # ("password", "x")
            at = skip_spaces(view, quote.end, False)
            if peek(view, at) != c',' or peek(view, before - 1) not in b"([{,":
                return end
            syntax.separator, syntax.in_list = at, True
            at = skip_spaces(view, at + 1, True)
            if is_flag:
                if read_opening_quote(cursor, at, &opening) and has_word(view, opening.end, b"--"):
                    return end
            elif not syntax.any_scheme and find_byte(start, end, c'-') >= end:  # A header may be anywhere in a list.
                if before[-1] == c',' or (before[-1] != c'(' and is_list_of_names(cursor, at)):
                    return end
            return self.add_value(at, &syntax, between(quote.start, quote.end))

        syntax.separator = end
        at = skip_spaces(view, end + (peek(view, end) == c'+'), False)
        if at > end and (not has_word(view, at, b"--") if is_flag else read_opening_quote(cursor, at, &opening)):
            return self.add_value(at, &syntax, NO_QUOTE)  # --password x, or PASSWORD 'x'
        return end

    cdef const char* add_value(self, const char* at, const Syntax* syntax, Slice quote) except NULL nogil:
        cdef const View* view = &self.cursor.view
        advance(&self.cursor, at)
        cdef Extent value = read_value(&self.cursor, at, syntax)
        cdef Slice secret = value.secret
        self.cursor.at = max(self.cursor.at, value.end)  # Quotes in a secret open nothing.
        if value.is_quoted or not quote.size:
            self.add(secret, NO_QUOTE)
        elif not is_word(view, secret, b"null") and not is_word(view, secret, b"None"):
            self.add(secret, quote)
        return value.end

    cdef const char* add_content(self, Slice tag, const char* start) except NULL nogil:
        """Add the content of an XML element."""
        cdef const View* view = &self.cursor.view
        cdef const char* at = start
        cdef const char* name
        cdef Syntax syntax
        cdef Quote quote
        while at < view.end:
            if at[0] != c'<':
                if not read_quote(view, at, &quote):
                    at = step(view, at)
                elif quote.byte == c'"' and not quote.spelling and outer_end(&self.cursor, &quote):
                    at = outer_end(&self.cursor, &quote)
                    break
                else:
                    at = quote.end
                continue
            name = skip_backslashes(view, at + 1)
            if (
                peek(view, name) == c'/' and view.end - name > <Py_ssize_t>tag.size
                and not memcmp(name + 1, tag.data, tag.size) and not in_name(peek(view, name + 1 + tag.size))
            ):
                self.add(between(start, at), NO_QUOTE)
                return at
            at += 1
        # The element is cut short, or is a placeholder as in `usage: login <password>`.
        self.unclosed_elements += 1
        if self.unclosed_elements > MOST_UNCLOSED_ELEMENTS:
            self.add(between(start, at), NO_QUOTE)
            return at
        memset(&syntax, 0, sizeof(syntax))
        syntax.separator, syntax.whole_line = start - 1, not is_blank(peek(view, start))
        return self.add_value(start, &syntax, NO_QUOTE)

    cdef const char* add_sibling(
        self, Slice name, const char* start, const Quote* style, bint any_scheme
    ) except NULL nogil:
        """Add the `value` that stands beside a name, in one object or element. `style` closes the name's label."""
        cdef const View* view = &self.cursor.view
        cdef const char* floor = self.last_label
        cdef const char* at = start
        cdef const char* found
        cdef bint in_tag = tag_before(view, name.data).size
        cdef int depth = 0, attempts = 0
        cdef Syntax syntax
        cdef Quote quote
        memset(&syntax, 0, sizeof(syntax))
        syntax.any_scheme, self.last_label = any_scheme, start
        while at < view.end and at - start < LONGEST_GAP and depth >= 0 and not (in_tag and at[0] == c'>'):
            if has_word(view, at, b"<value>"):
                return self.add_content(between(at + 1, at + 6), at + 7)
            found = <const char*>NULL if depth else read_value_label(view, at, style, &syntax)
            if found:
                self.add_value_and_rewind(found, &syntax, style)
                return start
            if read_quote(view, at, &quote) and outer_end(&self.cursor, &quote):
                break
            depth += (at[0] in b"{(") - (at[0] in b"})")
            at = step(view, at) + (at[0] == c'\\')

        if self.cursor.depth:
            floor = max(floor, self.cursor.strings[self.cursor.depth - 1].end)
        at = name.data
        while at > floor and attempts < MOST_EARLIER_LABELS:  # The value may come first.
            at -= 1
            found = read_value_label(view, at, style, &syntax)
            if found and found < name.data and self.add_value_before(found, name.data, &syntax, style):
                return start
            attempts += found != NULL
        at = tag_end(view, start) if in_tag else NULL
        return self.add_content(tag_before(view, name.data), at) if at else start

    cdef int add_value_and_rewind(self, const char* at, const Syntax* syntax, const Quote* quote) except -1 nogil:
        """Add a value further on. The text before it may have other secrets, so the cursor stays."""
        cdef Cursor cursor = self.cursor
        if at > self.last_value:  # Several names may lead to one value.
            self.last_value = self.add_value(at, syntax, quote_for_value(syntax, quote))
            self.cursor = cursor
        return 0

    cdef bint add_value_before(
        self, const char* at, const char* name, const Syntax* syntax, const Quote* quote
    ) except -1 nogil:
        """Add an earlier value, if it is in the same object or element as the name."""
        cdef Cursor cursor = self.cursor
        cursor.view.end = name
        cdef Extent value = read_value(&cursor, at, syntax)
        at = value.end
        if at >= name:
            return False
        while at < name:
            if at[0] in b"{}()<\n" or (at[0] == c'>' and at[-1] != c'='):
                return False
            at += 1
        self.add(value.secret, NO_QUOTE if value.is_quoted else quote_for_value(syntax, quote))
        return True

    cdef int add(self, Slice value, Slice quote) except -1 nogil:
        cdef Secret secret
        if not value.size:
            return 0
        secret.value = original_of(&self.cursor.view, value)
        secret.quote = original_of(&self.cursor.view, quote) if quote.size else NO_QUOTE
        return append(&self.secrets.buffer, &secret, sizeof(secret))
