# Decodes the escapes of logfmt, query strings and CEF.

from logferry_native.core.memory cimport Arena, Slice

cdef int go_escape_length(const char* at, const char* end) noexcept nogil
cdef int decode_go(Arena* arena, Slice* text) except -1 nogil
cdef int decode_percent(Arena* arena, Slice* text) except -1 nogil
cdef int decode_cef(Arena* arena, Slice* text, char delimiter) except -1 nogil
