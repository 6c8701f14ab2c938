# Reads RFC 5424's structured data as a JSON object of objects.

from logferry_native.core.memory cimport Arena, Scratch, Slice
from logferry_native.core.rows cimport Rows, Store, Value


cdef class StructuredDataReader:
    cdef Scratch scratch, repeats
    cdef Store elements, parameters
    cdef Arena* arena  # Holds the results. It is set for the length of a call.
    cdef bint take(self, Slice* rest, Arena* arena, Value* nested) except -1
    cdef const char* take_parameters(self, const char* at, const char* end, Value* nested) except? NULL
    cdef int add(self, Rows* members, Slice name, Value value) except -1
    cdef int close(self, Rows* members, size_t since, Value* nested) except -1
