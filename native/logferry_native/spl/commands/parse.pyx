"""parse-regexp, parse-csv and parse-kv -regexp. An event that does not parse passes unchanged."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcmp

from logferry_native.core.keys cimport prefixed_key
from logferry_native.core.memory cimport Scratch, Slice, append, between, take, view
from logferry_native.core.rows cimport (
    BYTES, TEXT, Field, Row, Rows, Store, add_old_fields, add_row, as_value, drop_row, end_row, find_field,
    has_field, set_field, value_of,
)
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport make_utf8
from logferry_native.events.objects cimport key_for
from logferry_native.parse.kv.repeats cimport gather_repeats, note_repeat
from logferry_native.parse.merger cimport Merger
from logferry_native.parse.one_pass.matcher cimport OnePass, captured
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport Scope
from logferry_native.values.regex cimport MATCHED, NO_MATCH, Match, Regex, after_match, group_of

cdef enum:
    ONE_PASS_TRIES = 32


cdef class Parse(Command):
    cdef str source
    cdef list names
    cdef bint overwrite
    cdef Scratch bound_names
    cdef int source_key
    cdef const int* keys  # of the names; -1 for one that is None
    cdef size_t key_count
    cdef public size_t misses

    def __cinit__(self, str source not None, names, *_, bint overwrite=True):
        self.source, self.names, self.overwrite, self.bound_names = source, list(names), overwrite, Scratch()

    cdef int bind(self, Store store) except -1:
        cdef int key
        self.bound_names.buffer.size = 0
        for name in self.names:
            key = -1 if name is None else key_for(&store.rows.keys, name)
            append(&self.bound_names.buffer, &key, sizeof(key))
        self.keys, self.key_count = <const int*>self.bound_names.buffer.data, len(self.names)
        self.source_key = key_for(&store.rows.keys, self.source)
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const Field* field = find_field(row, self.source_key)
        if field and (field.kind == TEXT or field.kind == BYTES):
            if self.parse(scope, value_of(field).text, out):
                self.merge(out, row)
                return end_row(out, &row.meta)
            self.misses += not scope.gave_up
        drop_row(out)
        return add_row(out, row)

    cdef int merge(self, Rows* out, const Row* row) except -1 nogil:
        """Add the old fields to the parsed ones, which the program has named."""
        return add_old_fields(out, row, -1, self.overwrite)

    cdef bint parse(self, Scope* scope, Slice text, Rows* out) except -1 nogil:
        return False


@cython.final
cdef class ParseRegex(Parse):
    cdef Regex regex
    cdef OnePass one_pass  # or None
    cdef int one_pass_credit  # It rests for the remainder of a batch in which it mostly fails.

    def __cinit__(self, source, names, Regex regex not None, OnePass one_pass=None, *, overwrite=True):
        if len(self.names) > regex.groups:
            raise ValueError("there are more names than groups")
        if one_pass is not None and one_pass.groups != regex.groups:
            raise ValueError("the two forms of the pattern differ in their groups")
        self.regex, self.one_pass = regex, one_pass

    cdef int bind(self, Store store) except -1:
        self.one_pass_credit = 0 if self.one_pass is None else ONE_PASS_TRIES
        return Parse.bind(self, store)

    cdef bint parse(self, Scope* scope, Slice text, Rows* out) except -1 nogil:
        cdef bint is_ascii = make_utf8(scope.arena, &text)
        cdef Slice found
        cdef Match match
        cdef size_t index
        if self.one_pass_credit:
            if self.one_pass.matches(text, is_ascii):
                self.one_pass_credit = min(self.one_pass_credit + 1, <int>ONE_PASS_TRIES)
                for index in range(self.key_count):
                    self.add_group(out, index, captured(self.one_pass, index))
                return True
            self.one_pass_credit -= 1
        match = self.regex.search(text, text.data, &found, is_ascii)
        if match != MATCHED:
            scope.gave_up = match != NO_MATCH
            return False
        for index in range(self.key_count):
            found = group_of(self.regex, text, index + 1)
            if found.data:
                self.add_group(out, index, found)
        return True

    cdef inline int add_group(self, Rows* out, size_t index, Slice text) except -1 nogil:
        """Of groups that share a name, the first that took part gives the value."""
        cdef int key = self.keys[index]
        return set_field(out, key, as_value(text, TEXT)) if key >= 0 and not has_field(out, key) else 0


@cython.final
cdef class ParsePairs(Parse):
    cdef Regex regex
    cdef bytes prefix_bytes
    cdef Slice prefix
    cdef Scratch repeats
    cdef Merger merger

    def __cinit__(self, source, names, Regex regex not None, str prefix not None, Merger merger not None):
        if regex.groups != 2:
            raise ValueError("the pattern needs two groups: the key and the value")
        self.regex, self.prefix_bytes, self.repeats = regex, prefix.encode(), Scratch()
        self.prefix, self.merger = view(self.prefix_bytes), merger

    cdef int bind(self, Store store) except -1:
        Parse.bind(self, store)
        return self.merger.bind(store, -1)

    cdef int merge(self, Rows* out, const Row* row) except -1 nogil:
        return self.merger.merge(out, row)

    cdef bint parse(self, Scope* scope, Slice text, Rows* out) except -1 nogil:
        cdef bint is_ascii = make_utf8(scope.arena, &text)
        cdef const char* at = text.data
        cdef Match match = NO_MATCH
        cdef Slice found, name, value
        cdef uint32_t key
        self.repeats.buffer.size = 0
        while at <= text.data + text.size:
            match = self.regex.search(text, at, &found, is_ascii)
            if match != MATCHED:
                break
            at, name, value = after_match(text, found), group_of(self.regex, text, 1), group_of(self.regex, text, 2)
            if name.size and value.data:
                key = prefixed_key(&out.keys, self.prefix, name, scope.scratch)
                if has_field(out, key):
                    note_repeat(&self.repeats.buffer, out, key, as_value(value, TEXT))
                else:
                    set_field(out, key, as_value(value, TEXT))
        if self.repeats.buffer.size:
            gather_repeats(&self.repeats.buffer, 0, out, False, scope.scratch)
        scope.gave_up = match != MATCHED and match != NO_MATCH
        return not scope.gave_up and out.field_count > 0


@cython.final
cdef class ParseCsv(Parse):
    cdef bytes delimiter_bytes
    cdef Slice delimiter
    cdef char quote  # or 0
    cdef bint strict

    def __cinit__(self, source, names, str delimiter not None, str quote not None, bint strict, *, overwrite=True):
        if not delimiter or len(quote.encode()) > 1:
            raise ValueError("a delimiter is not empty, and a quote is one ASCII character")
        self.delimiter_bytes, self.quote, self.strict = delimiter.encode(), ord(quote or "\0"), strict
        self.delimiter = view(self.delimiter_bytes)

    cdef bint parse(self, Scope* scope, Slice text, Rows* out) except -1 nogil:
        cdef const char* end = text.data + text.size
        cdef const char* at = text.data
        cdef const char* stop
        cdef size_t count = 0
        cdef Slice value
        while True:
            stop = self.read_quoted(scope, at, end, &value) if self.quote and at < end and at[0] == self.quote else NULL
            if not stop:
                stop = self.find_delimiter(at, end)
                value = between(at, stop)
            if count < self.key_count and self.keys[count] >= 0:
                set_field(out, self.keys[count], as_value(value, TEXT))
            count += 1
            if stop == end or count > self.key_count:
                return not self.strict or count == self.key_count
            at = stop + self.delimiter.size

    cdef inline bint is_delimiter(self, const char* at, const char* end) noexcept nogil:
        return <size_t>(end - at) >= self.delimiter.size and memcmp(at, self.delimiter.data, self.delimiter.size) == 0

    cdef const char* find_delimiter(self, const char* at, const char* end) noexcept nogil:
        at = find_byte(at, end, self.delimiter.data[0])
        while at < end and self.delimiter.size > 1 and not self.is_delimiter(at, end):
            at = find_byte(at + 1, end, self.delimiter.data[0])
        return at

    cdef const char* read_quoted(self, Scope* scope, const char* start, const char* end, Slice* value) except? NULL nogil:
        """Where the value ends; NULL if the quote is not closed just before a delimiter or the end."""
        cdef const char* at = find_byte(start + 1, end, self.quote)
        cdef bint doubled = False
        cdef char* to
        while at + 1 < end and at[1] == self.quote:
            at, doubled = find_byte(at + 2, end, self.quote), True
        if at == end or not (at + 1 == end or self.is_delimiter(at + 1, end)):
            return NULL
        value[0] = between(start + 1, at)
        if doubled:
            value.data = to = take(scope.arena, value.size)
            start += 1
            while start < at:
                to[0] = start[0]
                to, start = to + 1, start + 1 + (start[0] == self.quote)
            value.size = to - value.data
        return at + 1
