from libc.stdint cimport int64_t, uint32_t

from logferry_native.core.memory cimport Arena, Scratch, Slice
from logferry_native.core.rows cimport Rows, Value
from logferry_native.parse.otlp.wire cimport Item


cdef class ValueReader:
    cdef Arena* arena  # It holds the request, and receives the values that cannot be views of that.
    cdef bint is_from_json
    cdef Scratch json
    cdef list maps  # A Store for each depth of nesting.

    cdef Rows* new_map(self, int depth) except NULL
    cdef int add_pair(self, Rows* pairs, Slice pair) except -1
    cdef int add_pairs(self, Rows* pairs, Slice message, uint32_t tag) except -1
    cdef int read(self, Slice any_value, Value* value) except -1
    cdef int keep_json(self, Value* value) except -1
    cdef int write_map(self, const Rows* pairs, int depth) except -1
    cdef int write_item(self, const Item* item, int depth) except -1
    cdef int choose(self, Slice any_value, Item* chosen) except -1
    cdef int read_scalar(self, const Item* item, Value* value) except -1


cdef int read_integer(Arena* arena, int64_t number, Value* value) except -1
