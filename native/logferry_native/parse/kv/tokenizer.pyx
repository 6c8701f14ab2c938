"""Splits text into pairs, and handles quoted values (see read_value). It takes linear time on any text."""

cimport cython
from libc.string cimport memset

from logferry_native.core.memory cimport between
from logferry_native.core.rows cimport TEXT, true_value
from logferry_native.core.scan cimport find_byte, find_either
from logferry_native.core.text cimport make_utf8
from logferry_native.parse.kv.cef cimport decode_cef_value
from logferry_native.parse.kv.escapes cimport decode_go, decode_percent, go_escape_length, is_in_windows_path
from logferry_native.parse.kv.separators cimport BLANKS, PATTERN, TWO_BYTES, find

cdef const char* CLOSERS = b"\"')]>"


cdef inline int opener_index(char byte, bint brackets) noexcept nogil:
    if byte == c'"' or byte == c"'":
        return 0 if byte == c'"' else 1
    if not brackets:
        return -1
    return 2 if byte == c'(' else 3 if byte == c'[' else 4 if byte == c'<' else -1


cdef inline bint is_escaped(const char* start, const char* at) noexcept nogil:
    cdef const char* run = at
    while run > start and run[-1] == c'\\':
        run -= 1
    return (at - run) % 2 and at[0] != c'\n'


cdef inline const char* skip_spaces(const char* at, const char* end) noexcept nogil:
    while at < end and at[0] == c' ':
        at += 1
    return at


@cython.final
cdef class Tokenizer:
    def __cinit__(
        self, str format not None, Separator fields not None, Separator values not None, *,
        bint lenient=False, bint brackets=False, bint bare_keys=False,
    ):
        self.dialect = <Dialect><int>("logfmt", "logstash", "query", "cef", "plain").index(format)
        self.fields, self.values = fields, values
        self.lenient, self.brackets, self.bare_keys = lenient, brackets, bare_keys
        self.has_regex = fields.kind == PATTERN or values.kind == PATTERN
        self.fast_path.has_quotes, self.fast_path.assigns = self.dialect != PLAIN, values.first_byte
        if fields.kind == BLANKS:
            self.fast_path.below = 0x21
        else:
            self.fast_path.first, self.fast_path.second = fields.first_byte, fields.second_byte
        for byte in range(256):
            self.fast_path.separates[byte] = byte < self.fast_path.below or byte in (self.fast_path.first, self.fast_path.second)
            self.fast_path.starts_bare[byte] = not self.fast_path.separates[byte] and byte not in b"\"' (<["
        self.fast_path.applies = (
            self.dialect != QUERY and self.dialect != CEF and (fields.kind == BLANKS or fields.kind == TWO_BYTES)
            and values.kind == TWO_BYTES and values.first_byte == values.second_byte
            and values.first_byte >= self.fast_path.below
            and values.first_byte != self.fast_path.first and values.first_byte != self.fast_path.second
            and c'"' != self.fast_path.first and c'"' != self.fast_path.second
        )

    cdef int start(self, Cursor* cursor, Arena* arena, Slice text) except -1 nogil:
        if self.has_regex:
            make_utf8(arena, &text)
        while self.dialect == CEF and text.size and text.data[text.size - 1] in b" \t\r\n":
            text.size -= 1
        memset(cursor, 0, sizeof(Cursor))
        cursor.text, cursor.at, cursor.end = text, text.data, text.data + text.size
        if self.dialect == QUERY and text.size and text.data[0] == c'?':
            cursor.at += 1
        return 0

    cdef bint has_value_separator(self, Arena* arena, Slice text) except -1 nogil:
        cdef Cursor cursor
        self.start(&cursor, arena, text)
        return find(self.values, cursor.text, cursor.at, &cursor.value_found).size > 0

    cdef inline Slice token_end(self, Cursor* cursor) noexcept nogil:
        cdef Slice found
        if cursor.token_end.data < cursor.at:
            found = find(self.fields, cursor.text, cursor.at, &cursor.field_found)
            if self.dialect == LOGSTASH:
                while found.size and is_escaped(cursor.at, found.data):
                    found = find(self.fields, cursor.text, found.data + 1, &cursor.field_found)
            cursor.token_end = found
        return cursor.token_end

    cdef inline Slice value_separator(self, Cursor* cursor, const char* key_end) noexcept nogil:
        """The separator that makes this token a pair, or an empty slice."""
        cdef Slice found = find(self.values, cursor.text, cursor.at, &cursor.value_found)
        cdef Slice escaped = between(key_end, key_end)
        if self.dialect == LOGSTASH or self.dialect == CEF:
            while found.data < key_end and is_escaped(cursor.at, found.data):
                if self.dialect == LOGSTASH:  # Logstash accepts an escaped separator if there is no other.
                    escaped = found
                found = find(self.values, cursor.text, found.data + 1, &cursor.value_found)
        if found.size and found.data <= (skip_spaces(key_end, cursor.end) if self.lenient else key_end):
            return found
        return escaped

    cdef int next_pair(self, Cursor* cursor, Arena* arena, Slice* key, Value* value) except -1 nogil:
        """Read the next pair. Returns 1 if there is one, and 0 at the end of the text."""
        cdef Slice stop, separator
        while cursor.at < cursor.end:
            stop = self.token_end(cursor)
            if stop.data == cursor.at:
                cursor.at += stop.size
                continue
            separator = self.value_separator(cursor, stop.data)
            key[0] = between(cursor.at, min(separator.data, stop.data))
            if not separator.size:
                cursor.at = stop.data + stop.size
                if not self.bare_keys:
                    continue
                value[0] = true_value()
            else:
                # Logstash ends a key at the spaces before its separator only when given a pattern.
                while (
                    (self.dialect == CEF or (self.lenient and self.has_regex))
                    and key.size and key.data[key.size - 1] == c' '
                ):
                    key.size -= 1
                cursor.at = separator.data + separator.size
                if not key.size and self.dialect == LOGSTASH:
                    continue
                if self.lenient:
                    cursor.at = skip_spaces(cursor.at, cursor.end)
                value.kind = TEXT
                self.read_value(cursor, arena, &value.text)
                if self.dialect == CEF:
                    decode_cef_value(arena, key[0], &value.text)
            if key.size:
                if self.dialect == QUERY:
                    decode_percent(arena, key)
                return 1
        return 0

    cdef inline int read_value(self, Cursor* cursor, Arena* arena, Slice* value) except -1 nogil:
        """Read a value, removing its quotes or brackets and decoding its escapes.

        An unclosed quote is ordinary text.
        """
        cdef const char* closer = NULL
        cdef bint decode = False
        cdef Slice stop
        cdef int opener = opener_index(cursor.at[0], self.brackets) if cursor.at < cursor.end else -1
        if opener >= 0 and cursor.at >= cursor.unclosed_until[opener]:
            if self.dialect == LOGSTASH:
                closer = self.logstash_closer(cursor, opener)
            elif self.dialect == LOGFMT or opener > 1:
                closer = self.logfmt_closer(cursor, opener, &decode)
        if closer:
            value[0] = between(cursor.at + 1, closer)
            cursor.at = closer + 1
        else:
            stop = self.token_end(cursor)
            value[0] = between(cursor.at, stop.data)
            cursor.at = stop.data + stop.size
        if decode:
            decode_go(arena, value)
        elif self.dialect == QUERY:
            decode_percent(arena, value)
        return 0

    cdef inline bint closes(self, Cursor* cursor, const char* quote) noexcept nogil:
        """A quote closes a value only if the text ends or a field separator follows (or, for Logstash, a
        newline).
        """
        if self.dialect == LOGSTASH and quote + 1 < cursor.end and quote[1] == c'\n':
            return True
        return find(self.fields, cursor.text, quote + 1, &cursor.field_found).data == quote + 1

    cdef const char* logfmt_closer(self, Cursor* cursor, int opener, bint* decode) noexcept nogil:
        """Find the closing quote or bracket, or return NULL.

        Inside double quotes a backslash starts an escape, until one is invalid or starts a Windows path; then
        all are literal. So they are if the first escaped quote could close the value, and the next bare one cannot.
        """
        cdef char closer = CLOSERS[opener]
        cdef bint escapes = closer == c'"', escaped = False
        cdef const char* at = cursor.at + 1
        cdef const char* escaped_quote = NULL
        cdef bint could_close = False
        cdef int length
        while True:
            at = find_either(at, cursor.end, closer, c'\\' if escapes else closer)
            if at < cursor.end and at[0] != closer:
                length = 0 if is_in_windows_path(cursor.at + 1, at, cursor.end) else go_escape_length(at, cursor.end)
                if length and at[1] == closer and not escaped_quote:
                    escaped_quote, could_close = at + 1, self.closes(cursor, at + 1)
                escapes = escaped = length > 0
                at += length or 1
            elif at < cursor.end and self.closes(cursor, at):
                decode[0] = escaped
                return at
            elif could_close:
                return escaped_quote
            elif at == cursor.end:
                cursor.unclosed_until[opener] = at
                return NULL
            else:
                at += 1

    cdef const char* logstash_closer(self, Cursor* cursor, int opener) noexcept nogil:
        """Find the first unescaped closer, if a separator follows it; otherwise the last escaped one that a
        separator follows, or NULL.
        """
        cdef const char* at = cursor.at
        cdef const char* escaped = NULL
        while True:
            at = find_byte(at + 1, cursor.end, CLOSERS[opener])
            if at == cursor.end:
                break
            if self.closes(cursor, at):
                if not is_escaped(cursor.at, at):
                    return at
                escaped = at
            elif at[-1] != c'\\':
                break
        if not escaped:
            cursor.unclosed_until[opener] = at
        return escaped
