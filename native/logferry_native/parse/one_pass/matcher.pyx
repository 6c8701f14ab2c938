"""Follows only the first path that a backtracking search would try, from the start of the text.

So a match is the one that PCRE2 would find. A failure proves nothing, and the caller must ask PCRE2.
"""

cimport cython
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcmp, memcpy, memset

from logferry_native.core.memory cimport append, view
from logferry_native.core.scan cimport LONGEST_HEAD, find_byte, has_head, head_of


@cython.final
cdef class OnePass:
    def __cinit__(self, segments, marks, bint to_end):
        cdef Segment segment
        cdef Mark mark
        self.segment_table, self.mark_table, self.literals = Scratch(), Scratch(), []
        for members, least, most, mode, literal in segments:
            if len(<bytes?>members) != 256 or (mode == "?" and not literal):
                raise ValueError("a class has a flag for each byte, and a lazy run has text after it")
            memset(&segment, 0, sizeof(segment))
            memcpy(segment.members, <const char*>members, 256)
            set_ranges(&segment)
            segment.least, segment.most = least, SIZE_MAX if most is None else <size_t>most
            segment.mode = ord(mode or "\0")
            self.literals.append(<bytes?>literal)
            segment.literal = view(self.literals[-1])
            segment.head = head_of(segment.literal.data, min(segment.literal.size, <size_t>LONGEST_HEAD))
            append(&self.segment_table.buffer, &segment, sizeof(segment))
            # Counts are of characters, and the scans count bytes.
            self.needs_ascii |= segment.members[0x80] and (segment.least > 1 or most is not None)
        self.segments, self.segment_count = <Segment*>self.segment_table.buffer.data, len(self.literals)
        for index, offset in marks:
            if not (0 <= index < self.segment_count and 0 <= offset <= self.segments[index].literal.size):
                raise ValueError("a mark lies outside the pattern")
            mark.segment, mark.offset = &self.segments[index], offset
            append(&self.mark_table.buffer, &mark, sizeof(mark))
        self.marks, self.groups, self.to_end = <const Mark*>self.mark_table.buffer.data, len(marks) // 2, to_end

    cdef bint matches(self, Slice text, bint is_ascii) noexcept nogil:
        """The text must be padded, and valid UTF-8. One thread at a time."""
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef Segment* segment = self.segments
        cdef Segment* last = segment + self.segment_count
        if self.needs_ascii and not is_ascii:
            return False
        while segment < last:
            at = find_literal(segment, at, end)
            if not at:
                return False
            segment.literal_at = at
            at += segment.literal.size
            segment += 1
        return at == end or not self.to_end


cdef void set_ranges(Segment* segment) noexcept:
    """Describe the bytes that end a run as one or two ranges, if they can be."""
    cdef int byte, span, count = 0
    for byte in range(256):
        if not segment.members[byte] and segment.members[(byte - 1) & 255]:
            span = 0
            while not segment.members[(byte + span + 1) & 255]:
                span += 1
            for slot in range(count, 2):
                memset(segment.stops.first[slot], byte, 16)
                memset(segment.stops.span[slot], span, 16)
            count += 1
    segment.has_ranges = 1 <= count <= 2


cdef inline const char* skip_run(const Segment* segment, const char* at, const char* end) noexcept nogil:
    if segment.has_ranges:
        return find_in_ranges(at, end, &segment.stops)
    while at < end and segment.members[<uint8_t>at[0]]:
        at += 1
    return at


cdef inline bint has_literal(const Segment* segment, const char* at, const char* end) noexcept nogil:
    cdef Slice literal = segment.literal
    if <size_t>(end - at) < literal.size or not has_head(at, &segment.head):
        return False
    return literal.size <= LONGEST_HEAD or memcmp(at, literal.data, literal.size) == 0


cdef inline const char* find_literal(const Segment* segment, const char* start, const char* end) noexcept nogil:
    """Where the segment's literal stands after a run from `start`, or NULL."""
    cdef const char* limit = start + segment.most if segment.most < <size_t>(end - start) else end
    cdef const char* at
    if segment.least > <size_t>(limit - start):
        return NULL
    if segment.mode == c'?':
        at = start + segment.least
        while at < limit and not has_literal(segment, at, end):
            at = find_byte(at + 1, limit, segment.literal.data[0])
        return at if has_literal(segment, at, end) and skip_run(segment, start, at) == at else NULL
    at = skip_run(segment, start, limit)
    start += segment.least
    if at < start:
        return NULL
    while not has_literal(segment, at, end):
        if at == start or segment.mode == c'+':
            return NULL
        at -= 1
    return at
