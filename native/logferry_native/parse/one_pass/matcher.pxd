# The tables of a one-pass pattern.

from libc.stdint cimport uint8_t

from logferry_native.core.memory cimport Scratch, Slice, between
from logferry_native.core.scan cimport Head


cdef extern from * nogil:
    """
    #include "scan.h"

    /* Two ranges of bytes. A range may wrap around from 255 to 0. */
    typedef struct {
        uint8_t first[2][16], span[2][16];
    } lf_ranges;

    static inline lf_lanes lf_in_range(lf_bytes v, const lf_ranges *ranges, int index) {
        return v - lf_load((const char *)ranges->first[index]) <= lf_load((const char *)ranges->span[index]);
    }

    static inline const char *lf_find_in_ranges(const char *at, const char *end, const lf_ranges *ranges) {
        LF_SCAN(lf_in_range(v, ranges, 0) | lf_in_range(v, ranges, 1));
    }
    """
    ctypedef struct Ranges "lf_ranges":
        uint8_t first[2][16]
        uint8_t span[2][16]

    const char* find_in_ranges "lf_find_in_ranges" (const char* at, const char* end, const Ranges* ranges)


cdef struct Segment:  # A run of one class of characters, and the literal text after it.
    Ranges stops  # The bytes that are not in the class, if `has_ranges`.
    bint has_ranges
    char mode  # `?` for lazy, `+` for possessive, or 0 for greedy
    size_t least, most
    Slice literal
    Head head  # of the literal
    const char* literal_at  # in the last match
    uint8_t[256] members


cdef struct Mark:  # Where a group starts or ends.
    const Segment* segment
    size_t offset  # into the segment's literal


cdef class OnePass:
    cdef Scratch segment_table, mark_table
    cdef list literals
    cdef Segment* segments
    cdef const Mark* marks
    cdef size_t segment_count
    cdef bint to_end, needs_ascii
    cdef readonly int groups
    cdef bint matches(self, Slice text, bint is_ascii) noexcept nogil


cdef inline Slice captured(OnePass pattern, size_t index) noexcept nogil:
    """A group of the last match. The first has the index 0."""
    cdef const Mark* marks = pattern.marks + 2 * index
    return between(marks[0].segment.literal_at + marks[0].offset, marks[1].segment.literal_at + marks[1].offset)
