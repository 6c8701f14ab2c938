from libc.stdint cimport uint8_t

from logferry_native.core.memory cimport Arena, Span, between
from logferry_native.values.regex cimport Match, Regex
from logferry_native.core.scan cimport Window, next_blank, next_either


cdef class CharSet:
    cdef uint8_t[256] members  # above 0x7F, 1 means: ask the regex
    cdef Regex regex
    cdef size_t match(self, const char* at, const char* end) noexcept nogil


cdef enum Way:
    TWO_BYTES
    BLANKS
    CHARS
    STRINGS
    PATTERN
    CEF_SPACE


cdef class Separator:
    cdef Way way
    cdef uint8_t first_byte, second_byte
    cdef uint8_t[256] starts_string
    cdef Span* strings
    cdef size_t string_count
    cdef Arena arena
    cdef CharSet chars
    cdef Regex regex
    cdef Match trouble  # NO_MATCH, until the regex gives up or breaks
    cdef double deadline  # on the monotonic clock, or 0
    cdef int set_strings(self, list strings) except -1
    cdef int try_vector_scan(self, list codes) except -1
    cdef Span search(self, Span text, const char* start) noexcept nogil
    cdef size_t string_at(self, const char* at, const char* end) noexcept nogil


cdef double monotonic_now() noexcept nogil


cdef struct Found:  # the last search's answer, which holds for any start from `since` up to it
    const char* since
    Span span
    Window window


cdef inline Span find(Separator separator, Span text, const char* start, Found* last) noexcept nogil:
    """The next separator, or an empty span at the text's end."""
    cdef const char* end = text.data + text.size
    cdef const char* at
    if last.since <= start <= last.span.data:
        return last.span
    last.since = start
    if separator.way == TWO_BYTES:
        at = next_either(&last.window, start, end, separator.first_byte, separator.second_byte)
        last.span = between(at, at + (at < end))
    elif separator.way == BLANKS:
        at = next_blank(&last.window, start, end)
        last.span = between(at, at + (at < end))
    else:
        last.span = separator.search(text, start)
    return last.span
