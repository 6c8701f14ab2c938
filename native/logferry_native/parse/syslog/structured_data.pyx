"""RFC 5424's structured data. It may have spare spaces, values with no quotes, and quotes with no backslash."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t

from logferry_native.core.keys cimport next_key
from logferry_native.core.memory cimport between, contents, keep, take
from logferry_native.core.rows cimport NESTED, TEXT, as_value, drop_row, has_field, set_field
from logferry_native.core.scan cimport find_byte, find_either
from logferry_native.json.writer cimport write_object
from logferry_native.parse.kv.repeats cimport gather_repeats, note_repeat


cdef inline const char* name_end(const char* at, const char* end) noexcept:
    while at < end and <uint8_t>at[0] > c' ' and at[0] != c'=' and at[0] != c']' and at[0] != c'"':
        at += 1
    return at


cdef inline const char* spaces_end(const char* at, const char* end) noexcept:
    while at < end and at[0] == c' ':
        at += 1
    return at


cdef inline bint follows_value(const char* at, const char* end) noexcept:
    """Whether the text after a quote is the element's end or another parameter."""
    cdef const char* name = spaces_end(at, end)
    if name < end and name[0] == c']':
        return True
    at = name_end(name, end)
    return name < at < end and at[0] == c'='


cdef const char* take_quoted(Arena* arena, const char* at, const char* end, Slice* value) except? NULL:
    """Read a value from just after its opening quote. Returns its end, or NULL if it is unclosed."""
    cdef const char* stop = find_either(at, end, c'"', c'\\')
    cdef char* to
    value[0] = between(at, stop)
    if stop < end and stop[0] == c'"' and follows_value(stop + 1, end):
        return stop + 1
    while stop < end and not (stop[0] == c'"' and follows_value(stop + 1, end)):
        stop += 2 if stop[0] == c'\\' and stop + 1 < end else 1
    if stop == end:
        return NULL
    value.data = to = take(arena, stop - at)
    while at < stop:
        if at[0] == c'\\' and (at[1] == c'"' or at[1] == c'\\' or at[1] == c']'):
            at += 1
        to[0] = at[0]
        to, at = to + 1, at + 1
    value.size = to - value.data
    return stop + 1


@cython.final
cdef class StructuredDataReader:
    def __cinit__(self):
        self.scratch, self.repeats, self.elements, self.parameters = Scratch(), Scratch(), Store(), Store()

    cdef bint take(self, Slice* rest, Arena* arena, Value* nested) except -1:
        """Read the elements and the space after them. On failure, `rest` stays as it is."""
        cdef const char* at = rest.data
        cdef const char* end = at + rest.size
        cdef Slice name
        cdef bint is_data = False  # A bare word in brackets, such as [ERROR], is part of the message.
        drop_row(&self.elements.rows)
        self.arena, self.repeats.buffer.size = arena, 0
        while at < end and at[0] == c'[':
            at = spaces_end(at + 1, end)
            name = between(at, name_end(at, end))
            at = self.take_parameters(name.data + name.size, end, nested) if name.size else NULL
            if at == NULL:
                return False
            is_data = is_data or self.parameters.rows.field_count or (
                find_byte(name.data, name.data + name.size, c'@') < name.data + name.size
            )
            self.add(&self.elements.rows, name, nested[0])
        if not is_data:
            return False
        self.close(&self.elements.rows, 0, nested)
        rest[0] = between(at + 1 if at < end and at[0] == c' ' else at, end)
        return True

    cdef const char* take_parameters(self, const char* at, const char* end, Value* nested) except? NULL:
        cdef size_t since = self.repeats.buffer.size
        cdef Slice name, value
        drop_row(&self.parameters.rows)
        while True:
            at = spaces_end(at, end)
            if at < end and at[0] == c']':
                self.close(&self.parameters.rows, since, nested)
                return at + 1
            name = between(at, name_end(at, end))
            at = name.data + name.size
            if not name.size or end - at < 2 or at[0] != c'=':
                return NULL
            if at[1] == c'"':
                at = take_quoted(self.arena, at + 2, end, &value)
                if at == NULL:
                    return NULL
            else:
                value = between(at + 1, find_either(at + 1, end, c' ', c']'))
                at = value.data + value.size
            self.add(&self.parameters.rows, name, as_value(value, TEXT))

    cdef int add(self, Rows* members, Slice name, Value value) except -1:
        cdef uint32_t key = next_key(&members.keys, name)
        if has_field(members, key):
            return note_repeat(&self.repeats.buffer, members, key, value)
        return set_field(members, key, value)

    cdef int close(self, Rows* members, size_t since, Value* nested) except -1:
        if self.repeats.buffer.size > since:
            gather_repeats(&self.repeats.buffer, since, members, False, &self.scratch.buffer)
        self.scratch.buffer.size = 0
        write_object(&self.scratch.buffer, &members.keys, members.fields, members.field_count)
        nested[0] = as_value(contents(&self.scratch.buffer), NESTED)
        return keep(self.arena, &nested.text)
