from logferry_native.core.memory cimport Span

cdef Span value_after_key(Span text, Span key) noexcept nogil
