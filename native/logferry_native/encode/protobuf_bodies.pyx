"""Request bodies in protobuf: SLS's LogGroup and OTLP's ExportLogsServiceRequest."""

from libc.stdint cimport uint64_t
from libc.string cimport memmove

from logferry_native.core.keys cimport name_of
from logferry_native.core.memory cimport (
    Arena, Buffer, Scratch, Slice, append, append_byte, between, contents, reserve, to_bytes,
)
from logferry_native.core.rows cimport BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Store, Value, value_of
from logferry_native.core.scan cimport find_either
from logferry_native.core.text cimport make_utf8, write_base64
from logferry_native.core.varints cimport write_number, write_text
from logferry_native.events.batch cimport Batch
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.values.datum cimport BINARY, INTEGER, REAL, TRUTH, UNKNOWN, Datum, load
from logferry_native.values.event_time cimport is_time, time_of
from logferry_native.values.timestamps cimport Timestamp

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5
    # Protobuf parsers stop at 100 nested messages, and each level of a value takes three.
    MAX_VALUE_DEPTH = 24


cdef inline int write_tag(Buffer* out, int number, int wire_type) except -1 nogil:
    return append_byte(out, number << 3 | wire_type)


cdef inline int write_bytes(Buffer* out, int number, Slice data) except -1 nogil:
    write_tag(out, number, DELIMITED)
    return write_text(out, data)


cdef inline int write_string(Buffer* out, Arena* arena, int number, Slice text) except -1 nogil:
    make_utf8(arena, &text)
    return write_bytes(out, number, text)


cdef inline size_t begin(Buffer* out, int number) except 0 nogil:
    """Open a message, with room for a short length. Returns where its content starts."""
    write_tag(out, number, DELIMITED)
    append_byte(out, 0)
    return out.size


cdef inline int end(Buffer* out, size_t start) except -1 nogil:
    """Close the message that `begin` opened, moving its content if the length needs more than a byte."""
    cdef size_t size = out.size - start, extra = 0
    while size >> 7 * (extra + 1):
        extra += 1
    reserve(out, extra + 16)
    if extra:
        memmove(out.data + start + extra, out.data + start, size)
    out.size = start - 1
    write_number(out, size)
    out.size += size
    return 0


cdef int write_sls_pair(Buffer* out, Arena* arena, Buffer* scratch, int number, Slice name, Value value) except -1 nogil:
    cdef size_t start = begin(out, number)
    write_bytes(out, 1, name)
    if value.kind == BYTES:
        scratch.size = 0
        write_base64(scratch, value.text)
        value.text = between(scratch.data + 1, scratch.data + scratch.size - 1)
    write_string(out, arena, 2, value.text)
    return end(out, start)


def sls_body(Batch batch not None, Batch tags not None, left_out):
    cdef Scratch body = Scratch(), scratch = Scratch()
    cdef Buffer* out = &body.buffer
    cdef Store spare = Store()
    cdef bytearray skips = bytearray(batch.keys.count + 1)
    cdef const char* skipped = skips
    cdef int timestamp_key = batch.key_of("timestamp")
    cdef const Field* field
    cdef const Row* row
    cdef size_t index, slot, start
    cdef Timestamp timestamp
    for name in left_out:
        skips[batch.key_of(name)] = True  # An absent name has key -1, which sets the spare last byte.
    with nogil:
        for index in range(batch.count):
            row, start = &batch.rows[index], begin(out, 1)
            timestamp = time_of(row, timestamp_key)
            write_tag(out, 1, VARINT)
            write_number(out, min(timestamp.seconds, 0xFFFFFFFFLL))
            for slot in range(row.count):
                field = &row.fields[slot]
                if not skipped[field.key] and field.kind != JSON_NULL:
                    write_sls_pair(out, &spare.rows.arena, &scratch.buffer, 2, name_of(batch.keys, field.key), value_of(field))
            write_tag(out, 4, FIXED32)
            append(out, &timestamp.nanos, 4)
            end(out, start)
        for slot in range(tags.rows.count if tags.count else 0):
            field = &tags.rows.fields[slot]
            write_sls_pair(out, &spare.rows.arena, &scratch.buffer, 6, name_of(tags.keys, field.key), value_of(field))
    return to_bytes(contents(out))


cdef struct OtlpWriter:
    Buffer* out
    Arena* arena
    Buffer* scratch


cdef int write_key_value(OtlpWriter* w, int number, Slice name, Value value, int depth) except -1 nogil:
    cdef size_t start = begin(w.out, number)
    write_bytes(w.out, 1, name)
    write_any(w, 2, value, depth)
    return end(w.out, start)


cdef int write_any(OtlpWriter* w, int number, Value value, int depth) except -1 nogil:
    """Write an OTLP AnyValue. An integer beyond 64 bits is sent as text, since a double would round it."""
    cdef size_t start = begin(w.out, number), inner
    cdef const char* text_end = value.text.data + value.text.size
    cdef JsonReader reader
    cdef Datum datum
    cdef Slice name
    load(value, &datum)
    if datum.type == TRUTH or datum.type == INTEGER:
        write_tag(w.out, 2 if datum.type == TRUTH else 3, VARINT)
        write_number(w.out, datum.integer)
    elif datum.type == REAL and (
        find_either(value.text.data, text_end, c'.', c'e') < text_end or find_either(value.text.data, text_end, c'E', c'E') < text_end
    ):
        write_tag(w.out, 4, FIXED64)
        append(w.out, &datum.real, 8)
    elif datum.type == BINARY:
        write_bytes(w.out, 7, value.text)
    elif value.kind == NESTED and depth < MAX_VALUE_DEPTH:
        reader.arena, reader.scratch = w.arena, w.scratch
        open_reader(&reader, value.text, value.text.data[0])
        inner = begin(w.out, 5 if reader.closer == c']' else 6)
        while read_next(&reader, &name, &value) == FOUND:
            if reader.closer == c']':
                write_any(w, 1, value, depth + 1)
            else:
                write_key_value(w, 1, name, value, depth + 1)
        end(w.out, inner)
    elif datum.type != UNKNOWN:
        write_string(w.out, w.arena, 1, value.text)
    return end(w.out, start)


def otlp_body(Batch batch not None, Batch resource not None):
    cdef Scratch body = Scratch(), scratch = Scratch()
    cdef Store spare = Store()
    cdef OtlpWriter w = OtlpWriter(&body.buffer, &spare.rows.arena, &scratch.buffer)
    cdef int timestamp_key = batch.key_of("timestamp"), message = batch.key_of("message"), level = batch.key_of("level")
    cdef int host = batch.key_of("host") if resource.key_of("host.name") >= 0 else -1
    cdef size_t resource_logs, part, record, index, slot
    cdef const Field* field
    cdef const Row* row
    cdef Timestamp timestamp
    cdef uint64_t nanos
    with nogil:
        resource_logs = begin(w.out, 1)
        part = begin(w.out, 1)
        for slot in range(resource.rows.count if resource.count else 0):
            field = &resource.rows.fields[slot]
            write_key_value(&w, 1, name_of(resource.keys, field.key), value_of(field), 0)
        end(w.out, part)
        part = begin(w.out, 2)
        for index in range(batch.count):
            row, record = &batch.rows[index], begin(w.out, 2)
            timestamp = time_of(row, timestamp_key)
            nanos = <uint64_t>min(timestamp.seconds, 18_000_000_000LL) * 1_000_000_000 + timestamp.nanos
            write_tag(w.out, 1, FIXED64)
            append(w.out, &nanos, 8)
            write_tag(w.out, 11, FIXED64)
            append(w.out, &row.meta.stream.read_at, 8)
            for slot in range(row.count):
                field = &row.fields[slot]
                if <int>field.key == message:
                    write_any(&w, 5, value_of(field), 0)
                elif <int>field.key != host and (<int>field.key != timestamp_key or not is_time(field)):
                    write_key_value(&w, 6, name_of(batch.keys, field.key), value_of(field), 0)
                if <int>field.key == level and field.kind == TEXT:
                    write_string(w.out, w.arena, 3, value_of(field).text)
            end(w.out, record)
        end(w.out, part)
        end(w.out, resource_logs)
    return to_bytes(contents(w.out))
