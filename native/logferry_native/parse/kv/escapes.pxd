# Decodes the escapes of logfmt and query strings.

from logferry_native.core.memory cimport Arena, Slice

cdef int go_escape_length(const char* at, const char* end) noexcept nogil
cdef int decode_go(Arena* arena, Slice* text) except -1 nogil
cdef int decode_percent(Arena* arena, Slice* text) except -1 nogil
cdef bint is_in_windows_path(const char* start, const char* at, const char* end) noexcept nogil
