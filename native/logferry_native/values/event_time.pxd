from logferry_native.values.datum cimport Datum, load
from logferry_native.values.timestamps cimport Instant, read_instant
from logferry_native.core.rows cimport Field, Row, find_field, value_of


cdef inline Instant time_of(const Row* row, int timestamp_key) noexcept nogil:
    """`timestamp`, or the time of reading where that is absent, unreadable or before 1970."""
    cdef const Field* field = find_field(row, timestamp_key)
    cdef Instant instant
    cdef Datum datum
    if field:
        load(value_of(field), &datum)
        if read_instant(&datum, &instant) and instant.seconds >= 0:
            return instant
    instant.seconds = row.source.stream.read_at // 1_000_000_000
    instant.nanos = row.source.stream.read_at % 1_000_000_000
    return instant


cdef inline bint is_time(const Field* field) noexcept nogil:
    cdef Instant instant
    cdef Datum datum
    load(value_of(field), &datum)
    return read_instant(&datum, &instant)
