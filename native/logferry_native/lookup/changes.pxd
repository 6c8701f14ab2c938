# Changes to a lookup table, and the state that applies and journals them.

from libc.stdint cimport int64_t

from logferry_native.core.memory cimport Buffer, Scratch, Slice
from logferry_native.lookup.table cimport Entry, Table

cdef enum Operation:  # Journals store these numbers, so never change them.
    PUT = 0
    REMOVE = 1
    CLEAR = 2
    TOUCH = 3

cdef enum ApplyResult:
    APPLIED
    LATE
    FULL


cdef struct Change:
    Operation operation
    Slice key
    Slice value
    int64_t written
    int64_t touched
    int64_t serial
    Slice event  # The packed source row of a staged change, kept to report it if it turns out late.


cdef int write_change(Buffer* out, const Change* change) except -1 nogil
cdef int read_change(Slice* rest, Change* change) except -1 nogil


cdef class TableState:
    cdef Table table
    cdef readonly int64_t ttl
    cdef size_t max_entries
    cdef readonly int64_t clock
    cdef int64_t serial
    cdef Scratch journal
    cdef bint cleared  # The table was cleared since the journal was last taken.
    cdef int apply(self, const Change* asked) except -1 nogil
    cdef int perform(self, const Change* change) except -1 nogil
    cdef int renew(self, Entry* entry, int64_t time) except -1 nogil
    cdef Entry* next_expired(self) noexcept nogil
