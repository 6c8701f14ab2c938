# A line of short fields is scanned once, for a bit on each byte that may end a value. Finding the next bit
# is quicker than a scan from where the value starts, and each field has to wait for the one before.
from libc.stdint cimport uint8_t, uint64_t

from logferry_native.core.memory cimport Buffer, Slice, reserve
from logferry_native.core.scan cimport mark_unplain, next_bit


cdef struct StopBitmap:
    const char* text
    const uint8_t* bits


cdef inline int find_stops(StopBitmap* stops, Buffer* bits, Slice text, uint8_t below, uint8_t a, uint8_t b) except -1 nogil:
    """Marks the text's end, the bytes that are not plain, those below a bound of 0x20 or more, and two others."""
    stops.text, stops.bits = text.data, <const uint8_t*>reserve(bits, text.size // 8)
    mark_unplain(<uint64_t*>stops.bits, text.data, text.size, below, a, b)
    return 0


cdef inline size_t next_stop(StopBitmap stops, size_t offset) noexcept nogil:
    """From an offset within the text, or at its end. Pointers would add two steps to each field's wait."""
    return next_bit(stops.bits, offset)
