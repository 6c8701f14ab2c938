"""The kernel of the `mask` transform."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memset

from logferry_native.core.keys cimport add_key, name_of
from logferry_native.core.memory cimport (
    Arena, Buffer, Scratch, Slice, append, append_byte, between, contents, keep, keep_copy, view,
)
from logferry_native.core.rows cimport (
    BOOLEAN, BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Rows, Store, Value, as_value, end_row,
    set_field, value_of,
)
from logferry_native.core.scan cimport find_byte, find_high
from logferry_native.core.text cimport make_utf8, write_json_string
from logferry_native.json.reader cimport JsonReader, read_first
from logferry_native.json.writer cimport write_value
from logferry_native.mask.decoding cimport View, original_of
from logferry_native.mask.echoes cimport Echoes, add_hit
from logferry_native.mask.extents cimport Syntax, has_word, skip_scheme
from logferry_native.mask.names cimport Finder, Secret, ends_in_name_label, skip_back_suffixes
from logferry_native.mask.replacing cimport write_replaced
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport Scope, fail
from logferry_native.values.event_time cimport is_time
from logferry_native.values.regex cimport Regex, after_match, must_match

cdef enum Role:  # What a top-level field's name says about it.
    ORDINARY
    SECRET
    NAME_LABEL  # If its value is a secret name, the fields that are VALUE_LABEL are secret.
    VALUE_LABEL


@cython.final
cdef class Mask(Command):
    cdef Finder finder  # None if there are no keys.
    cdef tuple patterns
    cdef Scratch pattern_pointers
    cdef bytes replacement_bytes
    cdef Slice replacement
    cdef Scratch roles  # One byte for each key.
    cdef Py_ssize_t time_key  # The key of `timestamp`, or -1.
    cdef Echoes echoes  # Holds the current event's secret values.
    cdef Scratch hits  # Slices: what to mask in the current text.
    cdef Scratch decoded_hits  # Slices of the current text's decoded view.
    cdef Scratch paired  # Secrets: the values of name/value pairs in the current nested value.
    cdef size_t next_paired
    cdef bint has_pairs  # Whether any nested value of the current event has such a pair.
    cdef Scratch rebuilt  # the nested value being masked

    def __cinit__(self, Regex secret_name, patterns, str replacement not None):
        cdef void* pointer
        self.finder, self.patterns = None if secret_name is None else Finder(secret_name), tuple(patterns)
        self.replacement_bytes = replacement.encode()
        self.pattern_pointers, self.roles, self.echoes = Scratch(), Scratch(), Echoes()
        self.hits, self.decoded_hits, self.paired, self.rebuilt = Scratch(), Scratch(), Scratch(), Scratch()
        for pattern in self.patterns:
            if not isinstance(pattern, Regex):
                raise TypeError("a pattern is a Regex")
            pointer = <void*>pattern
            append(&self.pattern_pointers.buffer, &pointer, sizeof(pointer))

    cdef int bind(self, Store store) except -1:
        self.replacement = view(self.replacement_bytes)
        keep(&store.rows.arena, &self.replacement)
        cdef Slice name = Slice(b"password", 8)
        if self.finder is not None:
            keep_copy(&store.rows.arena, &name)  # This pads it.
            self.finder.masks_urls = self.names_secret(&store.rows.arena, name)
        self.roles.buffer.size, self.time_key = 0, -1
        for key in range(store.keys.count):
            name = name_of(store.keys, key)
            append_byte(&self.roles.buffer, self.role_of(&store.rows.arena, name))
            if name.size == 9 and not memcmp(name.data, b"timestamp", 9):
                self.time_key = key
        return 0

    cdef int role_of(self, Arena* arena, Slice name) except -1 nogil:
        cdef View text = View(name.data, name.data + name.size, name.data, NULL, False)
        if self.finder is None:
            return ORDINARY
        keep_copy(arena, &name)  # This pads it.
        if self.names_secret(arena, name):
            return SECRET
        text.end = skip_back_suffixes(&text, text.end)
        if ends_in_name_label(&text, text.end):
            return NAME_LABEL
        if has_word(&text, text.end - 5, b"value") or has_word(&text, text.end - 6, b"values"):
            return VALUE_LABEL
        return ORDINARY

    cdef bint names_secret(self, Arena* arena, Slice name) except -1 nogil:
        if self.finder is None:
            return False
        cdef bint is_ascii = make_utf8(arena, &name)
        return self.finder.is_secret_name(name, is_ascii)

    cdef bint labels_secret(self, Scope* scope, const Row* row) except -1 nogil:
        """Whether the event is a pair such as {"name": "password", "value": "x"}."""
        cdef const char* roles = self.roles.buffer.data
        cdef const Field* field
        cdef bint has_value = False
        cdef uint32_t index
        for index in range(row.count):
            has_value |= roles[row.fields[index].key] == VALUE_LABEL
        for index in range(row.count if has_value else 0):
            field = &row.fields[index]
            if roles[field.key] == NAME_LABEL and field.kind == TEXT:
                if self.names_secret(scope.arena, value_of(field).text):
                    return True
        return False

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const char* roles = self.roles.buffer.data
        cdef const Field* field
        cdef uint32_t index, key
        cdef Value value
        cdef Slice name
        cdef bint is_secret, is_pair = self.labels_secret(scope, row)
        self.echoes.clear()
        self.has_pairs = False
        for index in range(row.count if self.finder is not None else 0):
            field = &row.fields[index]
            is_secret = roles[field.key] == SECRET or (is_pair and roles[field.key] == VALUE_LABEL)
            if is_secret or field.kind == NESTED:
                self.collect(scope, value_of(field), is_secret)
        for index in range(row.count):
            field = &row.fields[index]
            value, key, name = value_of(field), field.key, name_of(&out.keys, field.key)
            is_secret = roles[key] == SECRET or (is_pair and roles[key] == VALUE_LABEL)
            if <Py_ssize_t>key == self.time_key and is_time(field):
                set_field(out, key, value)
                continue
            if value.kind == NESTED and not is_secret:
                self.rebuilt.buffer.size = 0
                self.write_nested(scope, value.text)
                value.text = contents(&self.rebuilt.buffer)
                keep(scope.arena, &value.text)
            else:
                self.mask_scalar(scope, &value, is_secret)
            if self.pattern_pointers.buffer.size and self.mask_text(scope, &name, True):
                key = add_key(&out.keys, name)
            set_field(out, key, value)
        return end_row(out, &row.meta)

    cdef int find_pairs(self, Slice nested) except -1 nogil:
        cdef const char* end = nested.data + nested.size
        self.finder.find(nested, find_high(nested.data, end) == end, True)
        self.paired.buffer.size, self.next_paired = 0, 0
        self.has_pairs |= self.finder.secrets.buffer.size > 0
        return append(&self.paired.buffer, self.finder.secrets.buffer.data, self.finder.secrets.buffer.size)

    cdef bint is_paired(self, const char* token) noexcept nogil:
        """Whether the value of a pair starts at `token`. Ask in the order of the text."""
        cdef const Secret* secrets = <const Secret*>self.paired.buffer.data
        cdef size_t count = self.paired.buffer.size // sizeof(Secret)
        while self.next_paired < count and secrets[self.next_paired].value.data < token:
            self.next_paired += 1
        return self.next_paired < count and secrets[self.next_paired].value.data <= token + (token[0] == c'"')

    # The next two walk a nested value token by token, since reading it level by level costs depth times size.

    cdef int collect(self, Scope* scope, Value value, bint is_secret) except -1 nogil:
        cdef const char* at = value.text.data
        cdef const char* end = at + value.text.size
        cdef Value token
        if value.kind != NESTED:
            if is_secret and value.kind != BOOLEAN and value.kind != JSON_NULL:
                make_utf8(scope.arena, &value.text)
                self.echoes.add(value.text)
                self.echoes.add(without_scheme(value.text))
            return 0
        if not is_secret:
            self.find_pairs(value.text)
            if not self.finder.has_names and find_byte(at, end, c'\\') == end:
                return 0
        while at < end:
            if not is_secret and self.is_paired(at):
                at = read_token(scope, at, end, &token)
                if not (<const Secret*>self.paired.buffer.data)[self.next_paired].is_guess:
                    self.collect(scope, token, True)
                continue
            if is_punctuation(at[0]):
                at += 1
                continue
            at = read_token(scope, at, end, &token)
            if not precedes_colon(at, end):
                self.collect(scope, token, is_secret)
            elif not is_secret and self.names_secret(scope.arena, token.text):
                at = read_token(scope, at + 1, end, &token)
                self.collect(scope, token, True)
        return 0

    cdef int write_nested(self, Scope* scope, Slice text) except -1 nogil:
        cdef Buffer* out = &self.rebuilt.buffer
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef bint is_secret = False
        cdef Value token
        self.paired.buffer.size = 0
        if self.has_pairs:
            self.find_pairs(text)
        while at < end:
            is_secret = is_secret or self.is_paired(at)
            if is_punctuation(at[0]) and not is_secret:
                append_byte(out, at[0])
                at += 1
                continue
            at = read_token(scope, at, end, &token)
            if precedes_colon(at, end):
                is_secret = self.names_secret(scope.arena, token.text)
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
        if self.finder is not None:
            self.finder.secrets.buffer.size = 0
            if not is_name:
                self.find_by_name(text[0], is_ascii)
        for index in range(self.pattern_pointers.buffer.size // sizeof(void*)):
            at = text.data
            while at < end and must_match((<Regex>patterns[index]).search(text[0], at, &found, is_ascii)):
                at = after_match(text[0], found)
                self.hit(found)
        if self.hits.buffer.size:
            self.replace_hits(scope, text)
        return self.hits.buffer.size > 0

    cdef int find_by_name(self, Slice text, bint is_ascii) except -1 nogil:
        cdef const View* decoded = &self.finder.cursor.view
        cdef size_t index
        self.finder.find(text, is_ascii, False)
        for index in range(self.finder.secrets.buffer.size // sizeof(Secret)):
            self.hit((<const Secret*>self.finder.secrets.buffer.data)[index].value)
        self.echoes.find(text, &self.hits.buffer)
        if decoded.marks:
            self.decoded_hits.buffer.size = 0
            self.echoes.find(between(decoded.start, decoded.end), &self.decoded_hits.buffer)
            for index in range(self.decoded_hits.buffer.size // sizeof(Slice)):
                self.hit(original_of(decoded, (<const Slice*>self.decoded_hits.buffer.data)[index]))
        return 0

    cdef inline int hit(self, Slice found) except -1 nogil:
        return add_hit(&self.hits.buffer, found) if found.size else 0

    cdef int replace_hits(self, Scope* scope, Slice* text) except -1 nogil:
        cdef const Buffer* secrets = NULL if self.finder is None else &self.finder.secrets.buffer
        scope.scratch.size = 0
        write_replaced(scope.scratch, text[0], &self.hits.buffer, secrets, self.replacement)
        text[0] = contents(scope.scratch)
        return keep(scope.arena, text)


cdef Slice without_scheme(Slice value) noexcept nogil:
    """The token of a value such as `Bearer x`, or an empty slice."""
    cdef View text = View(value.data, value.data + value.size, value.data, NULL, False)
    cdef Syntax syntax
    memset(&syntax, 0, sizeof(syntax))
    syntax.separator = text.start
    cdef const char* token = skip_scheme(&text, text.start, &syntax) if value.size else text.start
    return between(token if token > text.start else text.end, text.end)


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
