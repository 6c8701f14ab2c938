# Parses and formats timestamps.

from libc.stdint cimport int64_t

from logferry_native.core.memory cimport Slice
from logferry_native.values.datum cimport Datum


cdef struct Timestamp:
    int64_t seconds  # since the epoch, within the years 1 to 9999
    int nanos


cdef struct TimeParts:  # the parts of a time that a text gave
    int year, month, day, day_of_year, hour, minute, second, nanos
    bint is_twelve_hour, is_afternoon
    bint has_year, has_offset, has_epoch
    int offset
    Slice zone_name  # an abbreviation that the caller must resolve, or empty
    int64_t epoch


cdef bint read_parts(Slice text, const char* format, TimeParts* parts) noexcept nogil
cdef bint local_seconds(const TimeParts* parts, int year, int64_t* seconds) noexcept nogil
cdef bint read_timestamp(Datum* datum, Timestamp* timestamp) noexcept nogil
cdef bint from_number(const Datum* number, int per_second, Timestamp* timestamp) noexcept nogil
cdef int put_timestamp(char* to, Timestamp timestamp) noexcept nogil


cdef inline bint in_range(int64_t seconds) noexcept nogil:
    return -62135596800LL <= seconds <= 253402300799LL
