from logferry_native.memory cimport Span

cdef enum Match:
    MATCHED
    NO_MATCH
    GAVE_UP  # it backtracked past the limit
    BROKE  # it ran out of stack or memory


cdef class Regex:
    cdef void* code
    cdef void* match_data
    cdef void* match_context
    cdef void* jit_stack
    cdef unsigned int match_options
    cdef Match search(self, Span text, const char* start, Span* found) noexcept nogil
