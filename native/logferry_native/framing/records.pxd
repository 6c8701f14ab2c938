from libc.stdint cimport uint64_t

from logferry_native.core.memory cimport Buffer, Slice
from logferry_native.core.rows cimport Rows
from logferry_native.core.text cimport is_continuation

cdef enum Piece:
    WHOLE
    FIRST
    MIDDLE
    LAST

cdef enum:
    NO_LANE
    STDOUT
    STDERR
    LANES


cdef struct Record:  # a line on its way to becoming an event; its spans lie in the batch's arena
    Slice text
    Slice time  # the container runtime's, or empty
    Slice attrs  # Docker's, or empty
    uint64_t offset
    uint64_t branch
    int lane
    Piece piece
    bint malformed


cdef class FramingStage:
    cdef FramingStage next
    cdef Rows* rows  # of the batch being made
    cdef double now
    cdef int push(self, Record* record) except -1 nogil


cdef struct Pending:  # progress.Join, while a call lasts
    bint open
    bint in_pieces
    Buffer text
    Record first
    size_t lines
    double begun
    double touched


cdef class Joiner(FramingStage):
    cdef object kind
    cdef size_t max_size
    cdef Pending[3] lanes
    cdef int extend(self, const Record* record) except -1 nogil
    cdef int release(self, int lane, size_t size, bint more) except -1 nogil
    cdef int finish(self, int lane) except -1 nogil
    cdef int load(self, tuple joins) except -1
    cdef list unload(self)


cdef inline Piece next_piece(bint* in_pieces, bint more) noexcept nogil:
    cdef Piece piece = (MIDDLE if more else LAST) if in_pieces[0] else (FIRST if more else WHOLE)
    in_pieces[0] = more
    return piece


cdef inline size_t piece_size(const char* text, size_t limit) noexcept nogil:
    """Where to cut a text that is longer than `limit`, so that no character is halved."""
    cdef size_t back
    for back in range(4):
        if not is_continuation(text[limit - back]):
            return limit - back
    return limit
