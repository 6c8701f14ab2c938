# A bitmap of a line's stops: the bytes that may end a value.
#
# Each field starts where the one before it ends, so the time to find that end limits a parser's speed.
# Finding the next bit is quicker than starting a new scan for each short value.

from libc.stdint cimport uint8_t, uint64_t

from logferry_native.core.memory cimport Buffer, Slice, reserve
from logferry_native.core.scan cimport mark_unplain, next_bit


cdef struct StopBitmap:
    const char* text
    const uint8_t* bits


cdef inline int find_stops(StopBitmap* stops, Buffer* bits, Slice text, uint8_t below, uint8_t a, uint8_t b) except -1 nogil:
    """Set a bit for the text's end, each byte that is not plain or is under `below` (at least 0x20), `a` and
    `b`.
    """
    stops.text, stops.bits = text.data, <const uint8_t*>reserve(bits, text.size // 8)
    mark_unplain(<uint64_t*>stops.bits, text.data, text.size, below, a, b)
    return 0


cdef inline size_t next_stop(StopBitmap stops, size_t offset) noexcept nogil:
    """The first stop at or after `offset`, which is at most the text's size.

    Offsets are quicker here than pointers.
    """
    return next_bit(stops.bits, offset)
