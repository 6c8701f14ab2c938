"""Finds secret names in decoded text, and tells from the syntax around each where its value is."""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memset, strlen

from logferry_native.core.memory cimport append, between
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport is_continuation, is_digit, is_letter
from logferry_native.mask.blocks cimport read_form_part, read_yaml_block
from logferry_native.mask.decoding cimport depth_at, original_of, percents_at
from logferry_native.mask.extents cimport (
    Extent, advance, are_alike, has_word, in_name, is_blank, is_listed, outer_end, peek, read_opening_quote,
    read_quote, read_value, skip_backslashes, skip_digits, skip_word, starts_pair, step, width,
)
from logferry_native.mask.urls cimport find_url_password
from logferry_native.values.regex cimport MATCHED, NO_MATCH, Match, after_match, must_match

cdef enum:  # These bound the work for each name, which keeps a search linear.
    LONGEST_NAME = 128
    LONGEST_GAP = 512  # Between a name and the label of its value, or the end of its tag.
    MOST_EARLIER_LABELS = 8
    MOST_UNCLOSED_ELEMENTS = 16

cdef const char** NAME_LABELS = [b"name", b"key", b"field", b"header", b"param", NULL]
cdef const char** PLIST_TYPES = [b"string", b"data", b"integer", b"real", b"array", NULL]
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


cdef const char* skip_back_suffixes(const View* view, const char* end) noexcept nogil:
    """Go back over each `_extracted` that a field got because its name was taken."""
    while has_word(view, end - 10, b"_extracted"):
        end -= 10
    return end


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


cdef const char* skip_visibility(const View* view, const char* start) noexcept nogil:
    """Skip the rest of a PHP property's name, as in `["password":protected]` or `[password:User:private]`."""
    cdef const char* at = start
    if peek(view, at) != c':':
        return start
    while at - start < LONGEST_NAME and not is_blank(peek(view, at)) and at[0] not in b",]":
        at += 1
    return at + 1 if has_word(view, at - 8, b":private]") or has_word(view, at - 10, b":protected]") else start


cdef char closer_around(const View* view, const char* name) noexcept nogil:
    """The byte that closes the brackets that a name is in, or 0 if none are open on its line."""
    cdef const char* at = name
    cdef int depth = 0
    while at > view.start and name - at < LONGEST_GAP and at[-1] != c'\n':
        at -= 1
        depth += (at[0] in b")]}") - (at[0] in b"([{")
        if depth < 0:
            if peek(view, at + 1) in b"\\\"'":  # JSON's brackets are around the string, not the name.
                return 0
            return c')' if at[0] == c'(' else c']' if at[0] == c'[' else c'}'
    return 0


cdef bint is_empty_value(const View* view, const char* separator, const char* at) noexcept nogil:
    """Whether the next pair starts at `at`, as in `password= user=bob`."""
    cdef const char* end = skip_word(view, at)
    cdef Quote quote
    if not has_word(view, separator, b"= ") or separator[-1] == c' ' or depth_at(view, separator + 1):
        return False
    if read_quote(view, end + 1, &quote) and not in_name(peek(view, quote.end)):  # Base64, at the end of a string.
        return False
    return peek(view, end) == c'=' and starts_pair(view, at)


cdef Syntax syntax_after(const Name* name, const char* separator) noexcept nogil:
    cdef Syntax syntax
    memset(&syntax, 0, sizeof(syntax))
    syntax.separator, syntax.any_scheme = separator, name.any_scheme
    return syntax


cdef const char* skip_back_name(const View* view, const char* end, bint brackets) noexcept nogil:
    cdef const char* at = end
    while end - at < LONGEST_NAME and (in_name(peek(view, at - 1)) or (brackets and peek(view, at - 1) in b"[]")):
        at -= 1
    return at


cdef Name read_name(const View* view, Slice key) noexcept nogil:
    cdef Name name
    name.key, name.end = key, key.data + key.size
    name.start = skip_back_name(view, key.data, peek(view, name.end) == c']')
    name.closed = skip_closers(view, name.end, &name.quote)
    name.is_flag = name.start[0] == c'-' and not has_word(view, name.start, b"--no-")
    cdef const char* end = skip_back_suffixes(view, name.end)
    name.any_scheme = has_word(view, end - 13, b"authorization") or has_word(view, end - 4, b"auth")
    return name


cdef bint is_sql_keyword(const View* view, const Name* name, const Quote* of_value) noexcept nogil:
    """Whether quoted text after a bare name is its value, as in `PASSWORD 'x'` but not `secret "tls" not found`."""
    cdef size_t index
    if peek(view, name.start - 1) == c'/':
        return False
    if has_word(view, name.end - 8, b"password"):
        return True
    for index in range(name.key.size):
        if c'a' <= name.key.data[index] <= c'z':
            return False
    return of_value.byte == c"'"


cdef const char* read_separator(const View* view, const char* at, const Quote* quote, Syntax* syntax) noexcept nogil:
    """Read `=`, `:` or the like after a name. Return where the value starts, or NULL."""
    cdef const char* end
    at = skip_spaces(view, skip_visibility(view, at), False)
    if peek(view, at) not in b"=:":
        return NULL
    end = at + 1 + (has_word(view, at, b"=>") or has_word(view, at, b":= ") or has_word(view, at, b"== "))
    syntax.separator, syntax.in_list = at, quote.byte and at[0] == c':'
    syntax.doubles_quotes = (
        quote.byte == c'"' and quote.start[-1] == c'"' and peek(view, quote.start - 2) != c'\\'
        and depth_at(view, quote.start - 1) == depth_at(view, quote.end - 1)
    )
    at = skip_spaces(view, end, syntax.in_list or (quote.byte and end[-1] == c'>'))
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


cdef const char* skip_quoted_word(const Cursor* cursor, const char* at) noexcept nogil:
    """The end of a string that could be a field's name, as in `["password", "email"]`, or NULL."""
    cdef const View* view = &cursor.view
    cdef Quote quote
    if not read_opening_quote(cursor, at, &quote):
        return NULL
    at = quote.end
    while at - quote.end < LONGEST_NAME and (is_letter(peek(view, at)) or peek(view, at) == c'_'):
        at += 1
    return quote.end if read_quote(view, at, &quote) else <const char*>NULL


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
        if self.masks_urls and not only_pairs:
            found = find_url_password(view, view.start)
            while found.size:
                self.add(found, NO_QUOTE)
                found = find_url_password(view, found.data + found.size)
        if self.secrets.buffer.size > sizeof(Secret):
            qsort(self.secrets.buffer.data, self.secrets.buffer.size // sizeof(Secret), sizeof(Secret), by_start)
        return 0

    cdef const char* after_name(self, Slice key, bint only_pairs) except NULL nogil:
        """Add the secret that goes with a name, if there is one. Return where the search goes on."""
        cdef Cursor* cursor = &self.cursor
        cdef const View* view = &cursor.view
        cdef Name name = read_name(view, key)
        cdef const Quote* quote = &name.quote
        cdef Syntax syntax = syntax_after(&name, name.end)
        advance(cursor, name.end)
        if quote.byte == c'"' and outer_end(cursor, quote) > quote.start:  # The name goes on with a backslash.
            return name.end

        cdef const char* at = read_separator(view, name.closed, quote, &syntax)
        if only_pairs and (at or quote.byte != c'"' or quote.spelling or width(quote) > 1):
            return name.end
        if at:
            return self.after_separator(&name, at, &syntax)

        cdef Slice tag = tag_before(view, name.start) if peek(view, name.start - 1) in b"<:" else NO_QUOTE
        if tag.size and tag.data + tag.size == name.end:  # <password>x</password>
            at = tag_end(view, name.end)
            return self.add_content(tag, at) if at else self.add_sibling(key, name.end, quote, name.any_scheme)

        if quote.byte and (has_word(view, quote.end, b";s:") or has_word(view, quote.end, b";i:")):  # PHP's serialize
            advance(cursor, name.closed)
            return self.add_value(quote.end + (1 if quote.end[1] == c's' else 3), &syntax, NO_QUOTE)

        cdef const char* before = skip_back(view, name.start, False)
        cdef bint is_string = quote.byte and is_opened_by(view, name.start, quote)
        if is_string:
            advance(cursor, name.closed)
        if peek(view, before - 1) in b":=>" and ends_in_name_label(view, skip_back(view, before, True)):
            return self.after_label(&name, skip_back(view, before, True), is_string)
        return self.after_string(&name, before) if is_string else self.after_word(&name)

    cdef const char* after_separator(self, const Name* name, const char* at, Syntax* syntax) except NULL nogil:
        """`password=x` or `password: x`, whose value starts at `at`."""
        cdef const View* view = &self.cursor.view
        cdef char before = peek(view, skip_back_name(view, name.start, True) - 1)
        cdef Slice block
        if syntax.separator[0] == c'=':
            if is_empty_value(view, syntax.separator, at):
                return at
            syntax.in_query = before in b"?&"
            syntax.closer = 0 if syntax.in_query else closer_around(view, name.start)
            if before == c';':
                syntax.joiner = c';'
            elif syntax.closer and (before == c',' or peek(view, name.start - 1) in b"([{"):
                syntax.joiner = c','
            elif before != c' ' or name.closed > name.end:
                syntax.joiner = c'&'
        elif not name.quote.byte or peek(view, at) in b"|>":
            block = read_yaml_block(&self.cursor, syntax.separator)
            if block.size:
                return self.add_block(block)
        return self.add_value(at, syntax, quote_for_value(syntax, &name.quote))

    cdef const char* after_label(self, const Name* name, const char* label_end, bint is_string) except NULL nogil:
        """`name=password value=x`, a part of a multipart form, or a key in a property list."""
        cdef const View* view = &self.cursor.view
        cdef const char* at
        cdef Slice found
        cdef Quote style
        if has_word(view, label_end - 15, b"form-data; name") or has_word(view, label_end - 14, b"form-data;name"):
            found = read_form_part(&self.cursor, label_end)
            if found.size:
                return self.add_block(found)
        if has_word(view, name.closed, b"</key>"):
            at = skip_spaces(view, name.closed + 6, True)
            found = between(at + 1, skip_word(view, at + 1))
            if peek(view, at) == c'<' and peek(view, found.data + found.size) == c'>':
                if is_listed(view, found.data, found.data + found.size, PLIST_TYPES):
                    return self.add_content(found, found.data + found.size + 1)
        skip_closers(view, label_end, &style)
        return self.add_sibling(name.key, name.quote.end if is_string else name.end, &style, name.any_scheme)

    cdef const char* after_string(self, const Name* name, const char* before) except NULL nogil:
        """A quoted name: an item of a list, `"password" -> "x"`, or auditd's `a1="--password" a2="x"`."""
        cdef const View* view = &self.cursor.view
        cdef const char* at = skip_spaces(view, name.quote.end, False)
        cdef Syntax syntax = syntax_after(name, name.end)
        if peek(view, at) == c',' and peek(view, before - 1) in b"([{,":
            return self.after_item(name, before, at)
        if has_word(view, at, b"->"):
            syntax.closer = c')'
            return self.add_value(skip_spaces(view, at + 2, False), &syntax, NO_QUOTE)
        if name.is_flag and peek(view, at) == c'a' and is_digit(peek(view, at + 1)):
            at = skip_digits(view, at + 1)
            if peek(view, at) == c'=' and not has_word(view, skip_backslashes(view, at + 1), b'"--'):
                return self.add_value(at + 1, &syntax, NO_QUOTE)
        return name.end

    cdef const char* after_item(self, const Name* name, const char* before, const char* comma) except NULL nogil:
        """`("password", "x")` or `["tool", "--password", "x"]`, but not a list of names."""
        cdef const View* view = &self.cursor.view
        cdef const char* at = skip_spaces(view, comma + 1, True)
        cdef const char* word_end = skip_quoted_word(&self.cursor, at)
        cdef size_t size = self.secrets.buffer.size
        cdef Syntax syntax = syntax_after(name, comma)
        cdef Quote quote
        cdef bint is_header = find_byte(name.start, name.end, c'-') < name.end or (
            name.any_scheme and not (word_end and has_word(view, name.end - 4, b"auth"))
        )
        if name.is_flag:
            if read_opening_quote(&self.cursor, at, &quote) and has_word(view, quote.end, b"--"):
                return name.end
        elif not is_header:  # A header may be anywhere in a list.
            if before[-1] == c',':
                return name.end
            if word_end and before[-1] != c'(':  # This is a pair only if it is one of a list of them.
                if peek(view, word_end) == c',' or peek(view, skip_back(view, before - 1, False) - 1) not in b"([{,":
                    return name.end
        syntax.in_list = True
        at = self.add_value(at, &syntax, between(name.quote.start, name.quote.end))
        if self.secrets.buffer.size > size:
            (<Secret*>(self.secrets.buffer.data + size)).is_guess = not name.is_flag and (word_end or not is_header)
        return at

    cdef const char* after_word(self, const Name* name) except NULL nogil:
        """A bare name with no `=` or `:` after it."""
        cdef const View* view = &self.cursor.view
        cdef const char* end = name.end
        cdef const char* at = skip_spaces(view, end + (peek(view, end) == c'+'), False)
        cdef Syntax syntax = syntax_after(name, end)
        cdef Quote quote
        if peek(view, end) == c'(':  # setPassword("x")
            if read_opening_quote(&self.cursor, end + 1, &quote):
                return self.add_value(end + 1, &syntax, NO_QUOTE)
        elif has_word(view, end, b" -> ") or (name.is_flag and has_word(view, end, b", ")):
            # Map(password -> x, a -> b), or [--password, x, --v]
            syntax.closer, syntax.whole_line = closer_around(view, name.start), True
            at = end + (2 if end[0] == c',' else 4)
            if syntax.closer and not (name.is_flag and has_word(view, at, b"--")):
                return self.add_value(at, &syntax, NO_QUOTE)
        elif at > end and name.is_flag:  # --password x
            if not has_word(view, at, b"--"):
                return self.add_value(at, &syntax, NO_QUOTE)
        elif at > end and read_opening_quote(&self.cursor, at, &quote) and is_sql_keyword(view, name, &quote):
            return self.add_value(at, &syntax, NO_QUOTE)
        return end

    cdef const char* add_block(self, Slice block) except NULL nogil:
        advance(&self.cursor, block.data)
        self.cursor.at = max(self.cursor.at, block.data + block.size)  # Quotes in a secret open nothing.
        self.add(block, NO_QUOTE)
        return block.data + block.size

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
        secret.value, secret.is_guess = original_of(&self.cursor.view, value), False
        secret.quote = original_of(&self.cursor.view, quote) if quote.size else NO_QUOTE
        return append(&self.secrets.buffer, &secret, sizeof(secret))
