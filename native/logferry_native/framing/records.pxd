# The record that framing stages pass along, and the stages' base classes.
#
# A "lane" is a container's stdout or stderr, whose lines are joined separately. A "piece" is one part of a
# line or an event that was too long and was split.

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


cdef struct Record:  # A line on its way to becoming an event. Its slices last as long as the batch.
    Slice text
    Slice time  # The container runtime's timestamp, or empty.
    Slice attrs  # Docker's `attrs` object, or empty.
    uint64_t offset
    uint64_t branch
    int lane
    Piece piece
    bint malformed


cdef class FramingStage:
    cdef FramingStage next
    cdef Rows* rows  # The rows of the batch being built.
    cdef double now
    cdef int push(self, Record* record) except -1 nogil


cdef struct Pending:  # A progress.Join, unpacked for the length of a call.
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
