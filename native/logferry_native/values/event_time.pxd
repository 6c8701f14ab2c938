# Finds an event's time, for the encoders that send one.

from logferry_native.core.rows cimport Field, Row, find_field, value_of
from logferry_native.values.datum cimport Datum, load
from logferry_native.values.timestamps cimport Timestamp, read_timestamp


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
