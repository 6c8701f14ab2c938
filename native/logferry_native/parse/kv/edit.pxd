# Trims keys and values, removes characters from them and changes their case.

from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Arena, Buffer, Scratch, Slice
from logferry_native.parse.kv.separators cimport CharSet


cdef class CaseMap:
    cdef char[128] ascii
    cdef Scratch changes  # sorted by code point
    cdef int write(self, Buffer* out, uint32_t code) except -1 nogil


cdef class Editor:
    cdef CharSet trim, remove
    cdef CaseMap first_case, later_case
    cdef Scratch scratch
    cdef int edit(self, Arena* arena, Slice* text) except -1 nogil
    cdef Slice trimmed(self, Slice text) noexcept nogil
