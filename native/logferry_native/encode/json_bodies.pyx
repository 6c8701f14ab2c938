"""Request bodies for Splunk's HEC and Elasticsearch's bulk API."""

from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf

from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, between, contents, reserve, take, to_bytes, view,
)
from logferry_native.core.rows cimport (
    TEXT, Field, Row, Rows, Store, as_value, drop_row, find_field, set_field, value_of,
)
from logferry_native.events.batch cimport Batch, derive
from logferry_native.events.objects cimport key_for
from logferry_native.json.writer cimport write_object, write_value
from logferry_native.values.event_time cimport is_time, time_of
from logferry_native.values.timestamps cimport Timestamp, put_timestamp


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


cdef struct Renaming:
    uint32_t old, new


def bulk_body(Batch batch not None, bytes action not None, dict renamings not None):
    cdef Scratch body = Scratch(), bound = Scratch()
    cdef Buffer* out = &body.buffer
    cdef Store store = derive(batch)
    cdef Rows* document = &store.rows
    cdef int timestamp_key = batch.key_of("timestamp"), at_timestamp = key_for(&document.keys, "@timestamp")
    cdef bytes joined_ids = "".join(batch.event_ids()).encode()
    cdef Slice ids = view(joined_ids), start = view(action)
    cdef char* time_text = take(&document.arena, 32)
    cdef const Renaming* renaming
    cdef Renaming pair
    cdef const Field* field
    cdef const Row* row
    cdef size_t index, slot, number
    cdef uint32_t key
    for old, new in renamings.items():
        pair = Renaming(key_for(&document.keys, old), key_for(&document.keys, new))
        append(&bound.buffer, &pair, sizeof(pair))
    with nogil:
        for index in range(batch.count):
            row = &batch.rows[index]
            append(out, start.data, start.size)
            append(out, ids.data + 32 * index, 32)
            append(out, b'"}}\n', 4)
            number = put_timestamp(time_text, time_of(row, timestamp_key))
            set_field(document, at_timestamp, as_value(between(time_text, time_text + number), TEXT))
            for slot in range(row.count):
                field, key = &row.fields[slot], row.fields[slot].key
                for number in range(bound.buffer.size // sizeof(Renaming) if field.kind == TEXT else 0):
                    renaming = <const Renaming*>bound.buffer.data + number
                    if renaming.old == field.key and not find_field(row, renaming.new):
                        key = renaming.new
                if <int>key != timestamp_key or not is_time(field):
                    set_field(document, key, value_of(field))
            write_object(out, &document.keys, document.fields, document.field_count)
            append(out, b"\n", 1)
            drop_row(document)
    return to_bytes(contents(out))
