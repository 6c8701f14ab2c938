# Finds an event's time, and decides which of a log's values may become one.

from libc.string cimport memchr

from logferry_native.core.memory cimport Slice
from logferry_native.core.rows cimport NUMBER, TEXT, Field, Row, Value, as_value, find_field, value_of
from logferry_native.core.text cimport is_digit
from logferry_native.values.datum cimport STRING, Datum, load
from logferry_native.values.timestamps cimport Timestamp, read_timestamp

cdef enum TimeForm:
    NOT_A_TIME
    INSTANT  # plainly one: RFC 3339 with an offset, or an epoch time in the years 2000 to 2099
    LOCAL_TIME  # a date and a time with no offset
    DATE
    OTHER_NUMBER  # more likely a duration, a status code or an id


cdef inline Timestamp time_of(const Row* row, int timestamp_key) noexcept nogil:
    """The event's `timestamp`, or the time it was read if that field is absent, invalid or before 1970."""
    cdef const Field* field = find_field(row, timestamp_key)
    cdef Timestamp timestamp
    cdef Datum datum
    if field:
        load(value_of(field), &datum)
        if read_timestamp(&datum, &timestamp) and timestamp.seconds >= 0:
            return timestamp
    timestamp.seconds = row.meta.stream.read_at // 1_000_000_000
    timestamp.nanos = row.meta.stream.read_at % 1_000_000_000
    return timestamp


cdef inline bint is_time(const Field* field) noexcept nogil:
    cdef Timestamp timestamp
    cdef Datum datum
    load(value_of(field), &datum)
    return read_timestamp(&datum, &timestamp)


cdef inline bint has_offset(Slice time) noexcept nogil:
    """Whether a time that read_timestamp accepted has more than digits and punctuation after its first colon."""
    cdef const char* end = time.data + time.size
    cdef const char* at = <const char*>memchr(time.data, c':', time.size)
    while at and at < end:
        if not (is_digit(at[0]) or at[0] in b":., "):
            return True
        at += 1
    return False


cdef inline TimeForm read_logged_time(Value value, Timestamp* timestamp) noexcept nogil:
    """Read a value that may or may not be meant as a time. Text with no offset is read as UTC."""
    cdef Datum datum
    if value.kind > NUMBER:
        return NOT_A_TIME
    load(as_value(value.text, TEXT), &datum)
    # A time that was never set is written as the start of the year 1, or of 1970.
    if not read_timestamp(&datum, timestamp) or timestamp.seconds < 86400:
        return NOT_A_TIME
    if datum.type != STRING:
        return INSTANT if 946_684_800 <= timestamp.seconds < 4_102_444_800LL else OTHER_NUMBER
    if has_offset(value.text):
        return INSTANT
    return LOCAL_TIME if memchr(value.text.data, c':', value.text.size) else DATE
