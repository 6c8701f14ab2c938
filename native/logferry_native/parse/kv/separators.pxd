# Finds the separators between pairs, and between a key and its value.

from libc.stdint cimport uint8_t

from logferry_native.core.memory cimport Arena, Slice, between
from logferry_native.core.scan cimport Window, next_blank, next_either
from logferry_native.values.regex cimport Match, Regex


cdef class CharSet:
    cdef uint8_t[256] members  # A flag for each byte. Above 0x7F, 1 means that the regex must decide.
    cdef Regex regex
    cdef size_t match(self, const char* at, const char* end) noexcept nogil


cdef enum SeparatorKind:
    TWO_BYTES
    BLANKS
    CHARS
    STRINGS
    PATTERN
    CEF_SPACE


cdef class Separator:
    cdef SeparatorKind kind
    cdef uint8_t first_byte, second_byte
    cdef uint8_t[256] starts_string
    cdef Slice* strings
    cdef size_t string_count
    cdef Arena arena
    cdef CharSet chars
    cdef Regex regex
    cdef Match regex_failure  # NO_MATCH, until the regex gives up or breaks
    cdef double deadline  # on the monotonic clock, or 0
    cdef int set_strings(self, list strings) except -1
    cdef int try_vector_scan(self, list codes) except -1
    cdef Slice search(self, Slice text, const char* start) noexcept nogil
    cdef size_t string_at(self, const char* at, const char* end) noexcept nogil


cdef double monotonic_now() noexcept nogil


# The last search's result. It holds for any start between `since` and the separator.
cdef struct SearchCache:
    const char* since
    Slice separator
    Window window


cdef inline Slice find(Separator separator, Slice text, const char* start, SearchCache* last) noexcept nogil:
    """The next separator, or an empty slice at the text's end."""
    cdef const char* end = text.data + text.size
    cdef const char* at
    if last.since <= start <= last.separator.data:
        return last.separator
    last.since = start
    if separator.kind == TWO_BYTES:
        at = next_either(&last.window, start, end, separator.first_byte, separator.second_byte)
        last.separator = between(at, at + (at < end))
    elif separator.kind == BLANKS:
        at = next_blank(&last.window, start, end)
        last.separator = between(at, at + (at < end))
    else:
        last.separator = separator.search(text, start)
    return last.separator
