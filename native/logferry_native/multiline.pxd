from logferry_native.records cimport Joiner
from logferry_native.regex cimport Regex


cdef class Multiline(Joiner):
    cdef Regex pattern
    cdef bint matches_start  # else the pattern matches the lines that continue an event
    cdef size_t max_lines
