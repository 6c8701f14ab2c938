"""Request bodies in protobuf: SLS's LogGroup and OTLP's ExportLogsServiceRequest."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from logferry_native.core.keys cimport Keys, find_key, name_of
from logferry_native.core.memory cimport (
    Arena, Buffer, BytesBuilder, Scratch, Slice, append, between, contents, to_bytes, view,
)
from logferry_native.core.rows cimport BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Store, Value, as_value, find_field, value_of
from logferry_native.core.scan cimport find_either
from logferry_native.core.text cimport write_base64
from logferry_native.core.varints cimport write_number
from logferry_native.encode.distinct_times cimport DistinctTimes, hash_of
from logferry_native.encode.protobuf cimport FIXED32, FIXED64, VARINT, begin, end, write_bytes, write_string, write_tag
from logferry_native.events.batch cimport Batch
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.json.writer cimport write_object
from logferry_native.values.datum cimport BINARY, INTEGER, REAL, TRUTH, UNKNOWN, Datum, load, make_integer
from logferry_native.values.event_time cimport is_time, time_of
from logferry_native.values.timestamps cimport Timestamp

cdef enum:
    # Protobuf parsers stop at 100 nested messages, and each level of a value takes three.
    MAX_VALUE_DEPTH = 24
    MAX_LEVEL_SIZE = 16


cdef int write_sls_pair(Buffer* out, Arena* arena, Buffer* scratch, int number, Slice name, Value value) except -1 nogil:
    cdef size_t start = begin(out, number)
    write_bytes(out, 1, name)
    if value.kind == BYTES:
        scratch.size = 0
        write_base64(scratch, value.text)
        value.text = between(scratch.data + 1, scratch.data + scratch.size - 1)
    write_string(out, arena, 2, value.text)
    return end(out, start)


def sls_body(Batch batch not None, Batch tags not None, left_out, bytes topic=None, bytes source=None):
    cdef Scratch body = Scratch(), scratch = Scratch()
    cdef Buffer* out = &body.buffer
    cdef Store spare = Store()
    cdef bytearray skips = bytearray(batch.keys.count + 1)
    cdef const char* skipped = skips
    cdef int timestamp_key = batch.key_of("timestamp"), own_time = batch.key_of("__time__")
    cdef int own_nanos = batch.key_of("__time_ns_part__")
    cdef bint has_own_time
    cdef Datum nanos
    cdef Slice name
    cdef const Field* field
    cdef const Row* row
    cdef size_t index, slot, start
    cdef Timestamp timestamp
    for field_name in (*left_out, "__time_ns_part__"):
        skips[batch.key_of(field_name)] = True  # An absent name has key -1, which sets the spare last byte.
    with nogil:
        for index in range(batch.count):
            row, start = &batch.rows[index], begin(out, 1)
            field = find_field(row, own_time)
            has_own_time = field != NULL and is_time(field)
            timestamp = time_of(row, own_time if has_own_time else timestamp_key)
            field = find_field(row, own_nanos)
            if field:
                load(value_of(field), &nanos)
                if make_integer(&nanos) and 0 <= nanos.integer < 1_000_000_000:
                    timestamp.nanos = nanos.integer
            write_tag(out, 1, VARINT)
            write_number(out, min(timestamp.seconds, 0xFFFFFFFFLL))
            for slot in range(row.count):
                field = &row.fields[slot]
                if skipped[field.key] or field.kind == JSON_NULL or (<int>field.key == own_time and has_own_time):
                    continue
                # SLS refuses a key named __time__.
                name = Slice(b"time_extracted", 14) if <int>field.key == own_time else name_of(batch.keys, field.key)
                write_sls_pair(out, &spare.rows.arena, &scratch.buffer, 2, name, value_of(field))
            write_tag(out, 4, FIXED32)
            append(out, &timestamp.nanos, 4)
            end(out, start)
        for slot in range(tags.rows.count if tags.count else 0):
            field = &tags.rows.fields[slot]
            write_sls_pair(out, &spare.rows.arena, &scratch.buffer, 6, name_of(tags.keys, field.key), value_of(field))
    for number, text in ((3, topic), (4, source)):
        if text is not None:
            text = text.decode(errors="replace").encode()
            write_bytes(out, number, view(text))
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


@cython.final
cdef class OtlpFields:
    """Which fields are a record's body and its severity."""

    cdef tuple bodies, levels
    cdef Store names
    cdef bytes numbers

    def __cinit__(self, bodies, levels, dict severities not None):
        self.bodies, self.levels, self.names = tuple(bodies), tuple(levels), Store()
        self.numbers = bytes(severities.values())
        for name in severities:
            key_for(&self.names.rows.keys, name)


cdef int bind(Buffer* keys, Batch batch, tuple names) except -1:
    cdef int key
    for name in names:
        key = batch.key_of(name)
        if key >= 0:
            append(keys, &key, sizeof(key))
    return 0


cdef inline const Field* first_of(const Row* row, const Buffer* keys, bint needs_text) noexcept nogil:
    cdef const Field* field
    cdef size_t index
    for index in range(keys.size // sizeof(int)):
        field = find_field(row, (<const int*>keys.data)[index])
        if field != NULL and field.kind != JSON_NULL and (field.size > 0 or not needs_text):
            return field
    return NULL


cdef inline bint level_in(OtlpWriter* w, const Field* log, Value* level) except -1 nogil:
    """Find `log.level` where `log` is a map, as the Elastic Common Schema has it."""
    cdef JsonReader reader
    cdef Slice name
    reader.arena, reader.scratch = w.arena, w.scratch
    if log and log.kind == NESTED and open_reader(&reader, value_of(log).text, c'{'):
        while read_next(&reader, &name, level) == FOUND:
            if name.size == 5 and memcmp(name.data, b"level", 5) == 0:
                return level.kind != JSON_NULL
    return False


cdef inline int write_severity(OtlpWriter* w, Value level, const Keys* names, const char* numbers) except -1 nogil:
    cdef char[MAX_LEVEL_SIZE + 64] lower
    cdef size_t index
    cdef int key
    if level.kind == NESTED or level.kind == BYTES:
        return 0
    write_string(w.out, w.arena, 3, level.text)
    if level.text.size <= MAX_LEVEL_SIZE:
        for index in range(level.text.size):
            lower[index] = level.text.data[index] | 0x20 if c'A' <= level.text.data[index] <= c'Z' else level.text.data[index]
        key = find_key(names, between(lower, lower + level.text.size))
        if key >= 0:
            write_tag(w.out, 2, VARINT)
            write_number(w.out, numbers[key])
    return 0


def otlp_body(Batch batch not None, Batch resource not None, OtlpFields fields not None, DistinctTimes times not None):
    cdef BytesBuilder body = BytesBuilder(batch.size + batch.size // 4)
    cdef Scratch scratch = Scratch(), whole = Scratch(), bodies = Scratch(), levels = Scratch()
    cdef const char* numbers = fields.numbers
    cdef const Field* message
    cdef int log = batch.key_of("log")
    cdef Value level
    cdef Store spare = Store()
    cdef OtlpWriter w = OtlpWriter(&body.buffer, &spare.rows.arena, &scratch.buffer)
    cdef int timestamp_key = batch.key_of("timestamp")
    cdef int host = batch.key_of("host") if resource.key_of("host.name") >= 0 else -1
    cdef size_t resource_logs, part, record, index, slot
    cdef const Field* field
    cdef const Row* row
    cdef Scratch assigned = Scratch()
    bind(&bodies.buffer, batch, fields.bodies)
    bind(&levels.buffer, batch, fields.levels)
    cdef const uint64_t* nanos = times.assign(batch, hash_of(resource.to_ndjson()), &assigned.buffer)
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
            write_tag(w.out, 1, FIXED64)
            append(w.out, &nanos[index], 8)
            write_tag(w.out, 11, FIXED64)
            append(w.out, &row.meta.stream.read_at, 8)
            message, field = first_of(row, &bodies.buffer, False), first_of(row, &levels.buffer, True)
            if field:
                write_severity(&w, value_of(field), fields.names.keys, numbers)
            elif level_in(&w, find_field(row, log), &level):
                write_severity(&w, level, fields.names.keys, numbers)
            if message:
                write_any(&w, 5, value_of(message), 0)
            else:  # Many back ends show only the body.
                whole.buffer.size = 0
                write_object(&whole.buffer, batch.keys, row.fields, row.count)
                write_any(&w, 5, as_value(contents(&whole.buffer), TEXT), 0)
            for slot in range(row.count):
                field = &row.fields[slot]
                if field != message and <int>field.key != host and (<int>field.key != timestamp_key or not is_time(field)):
                    write_key_value(&w, 6, name_of(batch.keys, field.key), value_of(field), 0)
            end(w.out, record)
        end(w.out, part)
        end(w.out, resource_logs)
    return body.finish()
