# A time zone's offsets from UTC, for kernels that run without the GIL.

from libc.stdint cimport int64_t

cdef enum:
    CACHED_OFFSETS = 64


cdef struct Offset:
    int64_t minute
    int seconds
    char[16] name


cdef class Zone:
    cdef object zone  # None means the machine's time zone.
    cdef bint from_local
    cdef Offset[CACHED_OFFSETS] known
    cdef const Offset* at(self, int64_t seconds) except NULL nogil
    cdef int ask(self, Offset* offset, int64_t minute) except -1
