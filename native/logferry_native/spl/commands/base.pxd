# The base class of commands, which process a batch row by row.

from logferry_native.core.rows cimport Row, Rows, Store
from logferry_native.events.batch cimport Batch
from logferry_native.values.datum cimport Scope


cdef class Command:
    cdef int bind(self, Store store) except -1
    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil
