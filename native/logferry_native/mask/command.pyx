"""The kernel of the `mask` transform."""

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport qsort

from logferry_native.core.keys cimport add_key, name_of
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, keep, view,
)
from logferry_native.core.rows cimport (
    BOOLEAN, BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Rows, Store, Value, as_value, end_row, set_field,
    value_of,
)
from logferry_native.core.text cimport make_utf8, write_json_string
from logferry_native.json.reader cimport JsonReader, read_first
from logferry_native.json.writer cimport write_value
from logferry_native.mask.echoes cimport Echoes, add_hit
from logferry_native.mask.raw_text cimport value_after_key
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport Scope, fail
from logferry_native.values.regex cimport NO_MATCH, Regex, after_match, must_match


cdef int by_start(const void* left, const void* right) noexcept nogil:
    cdef const char* a = (<const Slice*>left).data
    cdef const char* b = (<const Slice*>right).data
    return (a > b) - (a < b)


@cython.final
cdef class Mask(Command):
    cdef Regex secret_name, key_in_text
    cdef tuple patterns
    cdef Scratch pattern_pointers
    cdef bytes replacement_bytes
    cdef Slice replacement
    cdef Scratch is_secret  # One flag for each key.
    cdef Echoes echoes  # Holds the current event's secret values.
    cdef Scratch hits  # Slices: what to mask in the current text.
    cdef Scratch rebuilt  # the nested value being masked

    def __cinit__(self, Regex secret_name, Regex key_in_text, patterns, str replacement not None):
        cdef void* pointer
        self.secret_name, self.key_in_text, self.patterns = secret_name, key_in_text, tuple(patterns)
        self.replacement_bytes = replacement.encode()
        self.pattern_pointers, self.is_secret, self.echoes = Scratch(), Scratch(), Echoes()
        self.hits, self.rebuilt = Scratch(), Scratch()
        for pattern in self.patterns:
            if not isinstance(pattern, Regex):
                raise TypeError("a pattern is a Regex")
            pointer = <void*>pattern
            append(&self.pattern_pointers.buffer, &pointer, sizeof(pointer))

    cdef int bind(self, Store store) except -1:
        self.replacement = view(self.replacement_bytes)
        keep(&store.rows.arena, &self.replacement)
        self.is_secret.buffer.size = 0
        for key in range(store.keys.count):
            append_byte(&self.is_secret.buffer, self.names_secret(name_of(store.keys, key)))
        return 0

    cdef bint names_secret(self, Slice name) noexcept nogil:
        cdef Slice found
        return self.secret_name is not None and self.secret_name.search(name, name.data, &found) != NO_MATCH

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const char* is_secret = self.is_secret.buffer.data
        cdef const Field* field
        cdef uint32_t index, key
        cdef Value value
        cdef Slice name
        self.echoes.clear()
        for index in range(row.count if self.secret_name is not None else 0):
            self.collect(scope, value_of(&row.fields[index]), is_secret[row.fields[index].key])
        for index in range(row.count):
            field = &row.fields[index]
            value, key, name = value_of(field), field.key, name_of(&out.keys, field.key)
            if value.kind == NESTED and not is_secret[key]:
                self.rebuilt.buffer.size = 0
                self.write_nested(scope, value.text)
                value.text = contents(&self.rebuilt.buffer)
                keep(scope.arena, &value.text)
            else:
                self.mask_scalar(scope, &value, is_secret[key])
            if self.mask_text(scope, &name, True):
                key = add_key(&out.keys, name)
            set_field(out, key, value)
        return end_row(out, &row.meta)

    # The next two walk a nested value token by token, since reading it level by level costs depth times size.

    cdef int collect(self, Scope* scope, Value value, bint is_secret) except -1 nogil:
        cdef const char* at = value.text.data
        cdef const char* end = at + value.text.size
        cdef Value token
        if value.kind != NESTED:
            if is_secret and value.kind != BOOLEAN and value.kind != JSON_NULL:
                make_utf8(scope.arena, &value.text)
                self.echoes.add(value.text)
            return 0
        while at < end:
            if is_punctuation(at[0]):
                at += 1
                continue
            at = read_token(scope, at, end, &token)
            if not precedes_colon(at, end):
                self.collect(scope, token, is_secret)
            elif not is_secret and self.names_secret(token.text):
                at = read_token(scope, at + 1, end, &token)
                self.collect(scope, token, True)
        return 0

    cdef int write_nested(self, Scope* scope, Slice text) except -1 nogil:
        cdef Buffer* out = &self.rebuilt.buffer
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef bint is_secret = False
        cdef Value token
        while at < end:
            if is_punctuation(at[0]) and not is_secret:
                append_byte(out, at[0])
                at += 1
                continue
            at = read_token(scope, at, end, &token)
            if precedes_colon(at, end):
                is_secret = self.names_secret(token.text)
                self.mask_text(scope, &token.text, True)
                write_json_string(out, token.text)
                append_byte(out, c':')
                at += 1
            else:
                self.mask_scalar(scope, &token, is_secret)
                write_value(out, token)
                is_secret = False
        return 0

    cdef int mask_scalar(self, Scope* scope, Value* value, bint is_secret) except -1 nogil:
        cdef Slice text = value.text
        if is_secret and value.kind != JSON_NULL:
            value[0] = as_value(self.replacement, TEXT)
        elif value.kind != BOOLEAN and value.kind != JSON_NULL and self.mask_text(scope, &text, False):
            value[0] = as_value(text, BYTES if value.kind == BYTES else TEXT)
        return 0

    cdef bint mask_text(self, Scope* scope, Slice* text, bint is_name) except -1 nogil:
        """Mask secrets in `text`, and return whether there were any.

        Every search runs on the original text, so that one replacement cannot hide another match.
        """
        cdef void** patterns = <void**>self.pattern_pointers.buffer.data
        cdef bint is_ascii = make_utf8(scope.arena, text)
        cdef const char* end = text.data + text.size
        cdef const char* at = text.data
        cdef size_t index
        cdef Slice found
        self.hits.buffer.size = 0
        if self.key_in_text is not None and not is_name:
            while at < end and must_match(self.key_in_text.search(text[0], at, &found, is_ascii)):
                found = value_after_key(text[0], found)
                at = found.data + found.size
                self.hit(found)
            self.echoes.find(text[0], &self.hits.buffer)
        for index in range(self.pattern_pointers.buffer.size // sizeof(void*)):
            at = text.data
            while at < end and must_match((<Regex>patterns[index]).search(text[0], at, &found, is_ascii)):
                at = after_match(text[0], found)
                self.hit(found)
        if self.hits.buffer.size:
            self.replace_hits(scope, text)
        return self.hits.buffer.size > 0

    cdef inline int hit(self, Slice found) except -1 nogil:
        return add_hit(&self.hits.buffer, found) if found.size else 0

    cdef int replace_hits(self, Scope* scope, Slice* text) except -1 nogil:
        cdef Slice* hits = <Slice*>self.hits.buffer.data
        cdef size_t index, count = self.hits.buffer.size // sizeof(Slice)
        cdef const char* copied = text.data
        qsort(hits, count, sizeof(Slice), by_start)
        scope.scratch.size = 0
        for index in range(count):
            if not index or hits[index].data > copied:
                append(scope.scratch, copied, hits[index].data - copied)
                append(scope.scratch, self.replacement.data, self.replacement.size)
            copied = max(copied, hits[index].data + hits[index].size)
        append(scope.scratch, copied, text.data + text.size - copied)
        text[0] = contents(scope.scratch)
        return keep(scope.arena, text)


cdef inline bint is_punctuation(char byte) noexcept nogil:
    return byte == c',' or byte == c':' or byte == c'{' or byte == c'}' or byte == c'[' or byte == c']'


cdef inline bint precedes_colon(const char* token_end, const char* end) noexcept nogil:
    """Whether the token is a member's name. A nested value has no white space between its tokens."""
    return token_end < end and token_end[0] == c':'


cdef inline const char* read_token(Scope* scope, const char* at, const char* end, Value* value) except NULL nogil:
    """Read the name or the whole value at `at`, and return its end."""
    cdef JsonReader reader
    reader.arena, reader.scratch = scope.arena, scope.scratch
    at = read_first(&reader, between(at, end), value)
    if not at:
        fail(b"a value is nested too deep to be masked")
    return at
