# Finds the parts of a syslog header in any padded text. It makes no fields, so any kernel can call it.

from logferry_native.core.memory cimport Arena, Slice
from logferry_native.parse.syslog.times cimport TimeReader


cdef enum Part:
    TIMESTAMP  # in RFC 3339
    HOST
    APP
    PID
    MSGID
    # Only Cisco's devices send these:
    COUNTER
    SEQUENCE
    UPTIME
    LOCATION
    PART_COUNT


cdef struct Header:
    Slice[<int>PART_COUNT] parts  # An absent part is empty.
    Slice rest  # All the text that is in no part.
    bint is_5424
    bint expects_structured_data  # The RFC 5424 header was whole, so `rest` should start with it.
    bint is_clock_unsynced


cdef int take_priority(Slice* rest) noexcept
cdef int read_header(Slice text, TimeReader times, Arena* arena, Header* header) except -1
