"""The body of a request to Splunk's HEC."""

from libc.stdint cimport uint64_t

from logferry_native.core.memory cimport Buffer, BytesBuilder, Slice, append, view
from logferry_native.core.rows cimport TEXT, Field, Row, find_field, value_of
from logferry_native.events.batch cimport Batch
from logferry_native.json.writer cimport write_object, write_value
from logferry_native.values.event_time cimport time_of
from logferry_native.values.timestamps cimport Timestamp


cdef inline int write_member(Buffer* out, const char* label, size_t size, const Field* field) except -1 nogil:
    if field != NULL and field.kind == TEXT and field.size > 0:
        append(out, label, size)
        write_value(out, value_of(field))
    return 0


cdef int write_time(Buffer* out, Timestamp timestamp) except -1 nogil:
    """Write seconds since the epoch, which are not negative, with six decimals."""
    cdef uint64_t rest = timestamp.seconds * 1_000_000 + timestamp.nanos // 1000
    cdef char[24] text
    cdef int start = 24
    while rest or start > 16:
        start -= 1
        if start == 17:
            text[start] = c'.'
        else:
            text[start], rest = <char>(c'0' + rest % 10), rest // 10
    return append(out, &text[start], 24 - start)


def hec_body(Batch batch not None, bytes members not None):
    cdef BytesBuilder body = BytesBuilder(batch.size + batch.count * (len(members) + 128))
    cdef Buffer* out = &body.buffer
    cdef int timestamp_key = batch.key_of("timestamp"), host = batch.key_of("host")
    cdef int source = -1 if b'"source":' in members else batch.key_of("file")
    cdef Slice shared = view(members)
    cdef const Row* row
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            row = &batch.rows[index]
            append(out, b'{"time":', 8)
            write_time(out, time_of(row, timestamp_key))
            write_member(out, b',"host":', 8, find_field(row, host))
            write_member(out, b',"source":', 10, find_field(row, source))
            append(out, shared.data, shared.size)
            append(out, b',"event":', 9)
            write_object(out, batch.keys, row.fields, row.count)
            append(out, b"}\n", 2)
    return body.finish()
