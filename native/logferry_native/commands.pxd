from logferry_native.batch cimport Batch
from logferry_native.datum cimport Scope
from logferry_native.rows cimport Row, Rows, Store


cdef class Command:
    cdef int bind(self, Store store) except -1
    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil
