# The framing stage that joins lines into multiline events.

from logferry_native.framing.records cimport Joiner
from logferry_native.values.regex cimport Regex


cdef class Multiline(Joiner):
    cdef Regex pattern
    # The pattern matches an event's first line. If false, it matches the later lines.
    cdef bint matches_start
    cdef size_t max_lines
