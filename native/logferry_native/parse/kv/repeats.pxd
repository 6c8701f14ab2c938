# Collects the values of a repeated key into an array.

from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Buffer
from logferry_native.core.rows cimport Rows, Value

cdef int note_repeat(Buffer* repeats, const Rows* rows, uint32_t key, Value value) except -1 nogil
cdef int gather_repeats(Buffer* repeats, size_t since, Rows* rows, bint distinct, Buffer* scratch) except -1 nogil
