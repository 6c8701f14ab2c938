"""OTLP's AnyValue and KeyValue messages to fields' values. Arrays and maps become JSON."""

cimport cython
from cpython.conversion cimport Py_DTSF_ADD_DOT_0, PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport isfinite, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, strlen

from logferry_native.core.digits cimport LONGEST_INTEGER, put_signed_before
from logferry_native.core.keys cimport name_of, next_key
from logferry_native.core.memory cimport append_byte, between, contents, keep, keep_copy, take, view
from logferry_native.core.rows cimport (
    BOOLEAN, BYTES, JSON_NULL, NESTED, NUMBER, TEXT, Store, as_value, drop_row, set_field, value_of,
)
from logferry_native.core.text cimport make_utf8, write_json_string
from logferry_native.json.writer cimport write_value
from logferry_native.parse.otlp.wire cimport (
    ARRAY_VALUE, BOOL_VALUE, BYTES_VALUE, DIGITS_VALUE, DOUBLE_VALUE, INT_VALUE, LIST_VALUES, MAP_VALUE,
    MAX_NESTING, PAIR_KEY, PAIR_VALUE, STRING_VALUE, Cursor, cursor_over, read_item,
)


@cython.final
cdef class ValueReader:
    def __cinit__(self):
        self.json, self.maps = Scratch(), []

    cdef Rows* new_map(self, int depth) except NULL:
        """An empty row under construction, which keeps the last AnyValue of each key, still encoded."""
        while len(self.maps) <= depth:
            self.maps.append(Store())
        cdef Rows* pairs = &(<Store>self.maps[depth]).rows
        drop_row(pairs)
        return pairs

    cdef int add_pair(self, Rows* pairs, Slice pair) except -1:
        cdef Cursor cursor = cursor_over(pair)
        cdef Slice name = between(pair.data, pair.data), any_value = name
        cdef Item item
        while read_item(&cursor, &item):
            if item.tag == PAIR_KEY:
                name = item.data
            elif item.tag == PAIR_VALUE:
                any_value = item.data
        make_utf8(self.arena, &name)
        return set_field(pairs, next_key(&pairs.keys, name), as_value(any_value, BYTES))

    cdef int add_pairs(self, Rows* pairs, Slice message, uint32_t tag) except -1:
        cdef Cursor cursor = cursor_over(message)
        cdef Item item
        while read_item(&cursor, &item):
            if item.tag == tag:
                self.add_pair(pairs, item.data)
        return 0

    cdef int read(self, Slice any_value, Value* value) except -1:
        """It leaves the map of depth 0 as it is."""
        cdef Item item
        self.choose(any_value, &item)
        if item.tag != ARRAY_VALUE and item.tag != MAP_VALUE:
            return self.read_scalar(&item, value)
        self.write_item(&item, 1)
        return self.keep_json(value)

    cdef int keep_json(self, Value* value) except -1:
        """Take what has been written to `json`."""
        value[0] = as_value(contents(&self.json.buffer), NESTED)
        self.json.buffer.size = 0
        return keep(self.arena, &value.text)

    cdef int write_map(self, const Rows* pairs, int depth) except -1:
        cdef uint32_t index
        cdef Item item
        append_byte(&self.json.buffer, c'{')
        for index in range(pairs.field_count):
            if index:
                append_byte(&self.json.buffer, c',')
            write_json_string(&self.json.buffer, name_of(&pairs.keys, pairs.fields[index].key))
            append_byte(&self.json.buffer, c':')
            self.choose(value_of(&pairs.fields[index]).text, &item)
            self.write_item(&item, depth + 1)
        return append_byte(&self.json.buffer, c'}')

    cdef int write_item(self, const Item* item, int depth) except -1:
        cdef Value value
        cdef Item element, chosen
        cdef Rows* pairs
        if item.tag != ARRAY_VALUE and item.tag != MAP_VALUE:
            self.read_scalar(item, &value)
            return write_value(&self.json.buffer, value)
        if depth > MAX_NESTING:
            raise ValueError(f"a value is nested more than {MAX_NESTING} deep")
        if item.tag == MAP_VALUE:
            pairs = self.new_map(depth)
            self.add_pairs(pairs, item.data, LIST_VALUES)
            return self.write_map(pairs, depth)
        cdef Cursor cursor = cursor_over(item.data)
        cdef bint is_first = True
        append_byte(&self.json.buffer, c'[')
        while read_item(&cursor, &element):
            if element.tag == LIST_VALUES:
                if not is_first:
                    append_byte(&self.json.buffer, c',')
                is_first = False
                self.choose(element.data, &chosen)
                self.write_item(&chosen, depth + 1)
        return append_byte(&self.json.buffer, c']')

    cdef int choose(self, Slice any_value, Item* chosen) except -1:
        """The field that is the value. Its tag is 0 if there is none.

        Of several, protobuf takes the last. JSON's members have no order, so their types decide.
        """
        cdef Cursor cursor = cursor_over(any_value)
        cdef Item item
        chosen.tag = 0
        while read_item(&cursor, &item):
            if self.is_from_json:
                if not chosen.tag or json_rank(item.tag) >= json_rank(chosen.tag):
                    chosen[0] = item
            elif item.tag in (
                STRING_VALUE, BOOL_VALUE, INT_VALUE, DOUBLE_VALUE, ARRAY_VALUE, MAP_VALUE, BYTES_VALUE
            ):
                chosen[0] = item
        return 0

    cdef int read_scalar(self, const Item* item, Value* value) except -1:
        if item.tag == STRING_VALUE:
            value[0] = as_value(item.data, TEXT)
            make_utf8(self.arena, &value.text)
        elif item.tag == BYTES_VALUE or item.tag == DIGITS_VALUE:
            value[0] = as_value(item.data, BYTES if item.tag == BYTES_VALUE else NUMBER)
        elif item.tag == INT_VALUE:
            read_integer(self.arena, <int64_t>item.number, value)
        elif item.tag == DOUBLE_VALUE:
            read_double(self.arena, item.number, value)
        else:
            if item.tag == BOOL_VALUE:
                value[0] = as_value(view(b"true") if item.number else view(b"false"), BOOLEAN)
            else:
                value[0] = as_value(view(b"null"), JSON_NULL)
            keep_copy(self.arena, &value.text)
        return 0


cdef int json_rank(uint32_t tag) noexcept:
    """Text ranks highest, so that a sender that also writes the unused members, as 0 or false, loses no message."""
    cdef uint32_t[7] ranked = [
        BOOL_VALUE, DIGITS_VALUE, MAP_VALUE, ARRAY_VALUE, BYTES_VALUE, DOUBLE_VALUE, STRING_VALUE
    ]
    cdef int rank = 6
    while rank and ranked[rank] != tag:
        rank -= 1
    return rank


cdef int read_integer(Arena* arena, int64_t number, Value* value) except -1:
    value[0] = as_value(put_signed_before(take(arena, LONGEST_INTEGER) + <int>LONGEST_INTEGER, number), NUMBER)
    return 0


cdef int read_double(Arena* arena, uint64_t bits, Value* value) except -1:
    cdef double number
    memcpy(&number, &bits, 8)
    if not isfinite(number):  # JSON has no such numbers, so they get the names that protobuf's JSON gives them.
        name = b"NaN" if isnan(number) else b"Infinity" if number > 0 else b"-Infinity"
        value[0] = as_value(view(name), TEXT)
        return keep_copy(arena, &value.text)
    cdef char* text = PyOS_double_to_string(number, c'r', 0, Py_DTSF_ADD_DOT_0, NULL)
    value[0] = as_value(between(text, text + strlen(text)), NUMBER)
    try:
        return keep_copy(arena, &value.text)
    finally:
        PyMem_Free(text)
