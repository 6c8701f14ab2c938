"""The body of a request to Splunk's HEC."""

from libc.stdio cimport snprintf

from logferry_native.core.memory cimport Buffer, Scratch, Slice, append, contents, reserve, to_bytes, view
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


def hec_body(Batch batch not None, bytes members not None):
    cdef Scratch body = Scratch()
    cdef Buffer* out = &body.buffer
    cdef int timestamp_key = batch.key_of("timestamp"), host = batch.key_of("host")
    cdef int source = -1 if b'"source":' in members else batch.key_of("file")
    cdef Slice shared = view(members)
    cdef const Row* row
    cdef Timestamp timestamp
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            row = &batch.rows[index]
            timestamp = time_of(row, timestamp_key)
            out.size += snprintf(
                reserve(out, 48), 48, b'{"time":%lld.%06d', <long long>timestamp.seconds, timestamp.nanos // 1000
            )
            write_member(out, b',"host":', 8, find_field(row, host))
            write_member(out, b',"source":', 10, find_field(row, source))
            append(out, shared.data, shared.size)
            append(out, b',"event":', 9)
            write_object(out, batch.keys, row.fields, row.count)
            append(out, b"}\n", 2)
    return to_bytes(contents(out))
