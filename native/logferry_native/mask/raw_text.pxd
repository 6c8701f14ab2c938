# Finds the secret value that follows a key in unparsed text.

from logferry_native.core.memory cimport Slice

cdef Slice value_after_key(Slice text, Slice key) noexcept nogil
