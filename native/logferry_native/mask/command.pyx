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
from logferry_native.core.text cimport is_digit, make_utf8, write_json_string
from logferry_native.json.reader cimport FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next
from logferry_native.json.writer cimport write_value
from logferry_native.mask.raw_text cimport value_after_key
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport Scope, fail
from logferry_native.values.regex cimport NO_MATCH, Regex, after_match, must_match


cdef extern from "<string.h>" nogil:
    const char* memmem(const char* text, size_t size, const char* part, size_t part_size)

cdef enum:
    # An "echo" is a copy of a masked value elsewhere in the event. It is masked too; a short one only as a
    # whole word.
    SHORTEST_ECHO = 3
    SHORTEST_ECHO_WITHIN_A_WORD = 6
    MAX_SECRETS = 1000


cdef int by_start(const void* left, const void* right) noexcept nogil:
    cdef const char* a = (<const Slice*>left).data
    cdef const char* b = (<const Slice*>right).data
    return (a > b) - (a < b)


cdef inline bint in_word(char byte) noexcept nogil:
    return is_digit(byte) or c'a' <= (byte | 0x20) <= c'z'


@cython.final
cdef class Mask(Command):
    cdef Regex secret_name, key_in_text
    cdef tuple patterns
    cdef Scratch pattern_pointers
    cdef bytes replacement_bytes
    cdef Slice replacement
    cdef Scratch is_secret  # One flag for each key.
    cdef Scratch secrets  # Slices: the current event's secret values.
    cdef Scratch hits  # Slices: what to mask in the current text.
    cdef Scratch rebuilt  # the nested value being masked

    def __cinit__(self, Regex secret_name, Regex key_in_text, patterns, str replacement not None):
        cdef void* pointer
        self.secret_name, self.key_in_text, self.patterns = secret_name, key_in_text, tuple(patterns)
        self.replacement_bytes = replacement.encode()
        self.pattern_pointers, self.is_secret, self.secrets = Scratch(), Scratch(), Scratch()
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
        self.secrets.buffer.size = 0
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

    cdef int collect(self, Scope* scope, Value value, bint is_secret) except -1 nogil:
        cdef JsonReader reader
        cdef Slice name
        cdef Value member
        if value.kind == NESTED:
            start_reading(scope, &reader, value.text)
            while read_next(&reader, &name, &member) == FOUND:
                self.collect(scope, member, is_secret or (reader.closer == c'}' and self.names_secret(name)))
        elif is_secret and value.kind != BOOLEAN and value.kind != JSON_NULL and value.text.size >= SHORTEST_ECHO:
            if self.secrets.buffer.size == MAX_SECRETS * sizeof(Slice):
                fail(b"the event has more than 1,000 values to mask")
            make_utf8(scope.arena, &value.text)
            append(&self.secrets.buffer, &value.text, sizeof(Slice))
        return 0

    cdef int write_nested(self, Scope* scope, Slice text) except -1 nogil:
        cdef Buffer* out = &self.rebuilt.buffer
        cdef size_t start = out.size + 1
        cdef bint is_secret = False
        cdef JsonReader reader
        cdef Slice name
        cdef Value member
        cdef ReadStatus status
        start_reading(scope, &reader, text)
        append_byte(out, text.data[0])
        while True:
            status = read_next(&reader, &name, &member)
            if status == FINISHED:
                return append_byte(out, reader.closer)
            if status != FOUND:
                fail(b"a value is nested too deep to be masked")
            if out.size > start:
                append_byte(out, c',')
            if reader.closer == c'}':
                is_secret = self.names_secret(name)
                self.mask_text(scope, &name, True)
                write_json_string(out, name)
                append_byte(out, c':')
            if member.kind == NESTED and not is_secret:
                self.write_nested(scope, member.text)
            else:
                self.mask_scalar(scope, &member, is_secret)
                write_value(out, member)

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
            self.find_echoes(text[0])
        for index in range(self.pattern_pointers.buffer.size // sizeof(void*)):
            at = text.data
            while at < end and must_match((<Regex>patterns[index]).search(text[0], at, &found, is_ascii)):
                at = after_match(text[0], found)
                self.hit(found)
        if self.hits.buffer.size:
            self.replace_hits(scope, text)
        return self.hits.buffer.size > 0

    cdef inline int hit(self, Slice found) except -1 nogil:
        return append(&self.hits.buffer, &found, sizeof(found)) if found.size else 0

    cdef int find_echoes(self, Slice text) except -1 nogil:
        cdef const Slice* secrets = <const Slice*>self.secrets.buffer.data
        cdef const char* end = text.data + text.size
        cdef const char* at
        cdef const char* after
        cdef size_t index, size
        for index in range(self.secrets.buffer.size // sizeof(Slice)):
            size = secrets[index].size
            at = memmem(text.data, text.size, secrets[index].data, size)
            while at:
                after = at + size
                if size >= SHORTEST_ECHO_WITHIN_A_WORD or not (
                    (at > text.data and in_word(at[-1])) or (after < end and in_word(after[0]))
                ):
                    self.hit(between(at, after))
                at = memmem(after, end - after, secrets[index].data, size)
        return 0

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


cdef inline void start_reading(Scope* scope, JsonReader* reader, Slice nested) noexcept nogil:
    reader.arena, reader.scratch = scope.arena, scope.scratch
    open_reader(reader, nested, nested.data[0])
