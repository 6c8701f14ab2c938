from logferry_native.framing.records cimport Joiner
from logferry_native.values.regex cimport Regex


cdef class Multiline(Joiner):
    cdef Regex pattern
    cdef bint matches_start  # else the pattern matches the lines that continue an event
    cdef size_t max_lines
