# What is particular to CEF: its header, where a pair starts, and its escapes.

from logferry_native.core.memory cimport Arena, Slice

cdef enum:
    CEF_HEADER_FIELDS = 7

cdef bint starts_cef_pair(const char* start, const char* end) noexcept nogil
cdef int cut_cef_header(Arena* arena, Slice* text, Slice* fields) except -1 nogil
cdef int decode_cef_value(Arena* arena, Slice key, Slice* text) except -1 nogil
