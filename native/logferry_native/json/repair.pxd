# Rewrites the invalid JSON that well-known programs write.

from logferry_native.core.memory cimport Buffer, Slice

cdef bint repair_json(Buffer* out, Slice text) except -1 nogil
