# Writes a text with its secrets replaced.

from logferry_native.core.memory cimport Buffer, Slice

cdef int write_replaced(
    Buffer* out, Slice text, Buffer* hits, const Buffer* secrets, Slice replacement
) except -1 nogil
