# Writes values and rows as JSON.

from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Buffer
from logferry_native.core.rows cimport Field, Row, Value

cdef int write_value(Buffer* out, Value value) except -1 nogil
cdef int write_object(Buffer* out, const Keys* keys, const Field* fields, size_t count) except -1 nogil
cdef int write_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, char after) except -1 nogil
