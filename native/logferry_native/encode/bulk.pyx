"""The body of a request to Elasticsearch's bulk API.

A dot in a name means nesting there, so `log` cannot be text once `log.file.path` exists. A field that is in the way
of one that we write, or has a name that Elasticsearch reserves, moves to NAME_extracted.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcmp

from logferry_native.core.keys cimport add_key, name_of
from logferry_native.core.memory cimport (
    Buffer, BytesBuilder, Scratch, Slice, append, between, contents, is_same, keep_copy, reserve, take, view,
)
from logferry_native.core.rows cimport (
    JSON_NULL, NESTED, TEXT, Field, Row, Rows, Store, Value, as_value, drop_row, find_field, has_field, set_field,
    value_of,
)
from logferry_native.events.batch cimport Batch, derive
from logferry_native.events.ids cimport EVENT_ID_SIZE, put_event_id
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.json.writer cimport write_object
from logferry_native.values.event_time cimport is_time, time_of
from logferry_native.values.timestamps cimport Timestamp, put_timestamp

cdef enum:  # What a key may need.
    PLAIN = 0
    RESERVED = 1
    NEAR_A_PATH = 2  # It is the start of a name that we write, is that name, or goes on from it.


cdef struct Renaming:
    uint32_t old, new


cdef struct Writer:
    Rows* document
    Buffer* scratch
    const Renaming* renamings
    size_t renaming_count


cdef inline bint is_parent(Slice name, Slice path) noexcept nogil:
    return name.size < path.size and path.data[name.size] == c'.' and memcmp(name.data, path.data, name.size) == 0


cdef bint is_in_the_way(Writer* w, Slice name, Value value, Slice path) except -1 nogil:
    """Whether a mapping cannot hold both this field and text at `path`."""
    cdef JsonReader reader
    if value.kind == JSON_NULL:
        return False
    if is_same(name, path):
        return value.kind == NESTED
    if not is_parent(name, path):
        return is_parent(path, name)
    reader.arena, reader.scratch = &w.document.arena, w.scratch
    if value.kind != NESTED or not open_reader(&reader, value.text, c'{'):
        return True
    path = between(path.data + name.size + 1, path.data + path.size)
    while read_next(&reader, &name, &value) == FOUND:
        if is_in_the_way(w, name, value, path):
            return True
    return False


cdef bint must_move(Writer* w, uint32_t key, Value value) except -1 nogil:
    cdef size_t index
    cdef uint32_t new
    for index in range(w.renaming_count):
        new = w.renamings[index].new
        if key == new and has_field(w.document, new):
            return not is_same(value.text, value_of(&w.document.fields[w.document.keys.items[new].slot]).text)
        if is_in_the_way(w, name_of(&w.document.keys, key), value, name_of(&w.document.keys, new)):
            return True
    return False


cdef int move_aside(Writer* w, const Row* row, int key, Value value) except -1 nogil:
    """The suffix goes on the part of the name that is in the way: `host.name.x` is `host.name_extracted.x`."""
    cdef Slice name = name_of(&w.document.keys, key), path
    cdef size_t index, cut = name.size, suffixes = 0
    for index in range(w.renaming_count):
        path = name_of(&w.document.keys, w.renamings[index].new)
        if is_parent(path, name):
            cut = path.size
    while not suffixes or find_field(row, key) or has_field(w.document, key):
        suffixes, w.scratch.size = suffixes + 1, 0
        append(w.scratch, name.data, cut)
        for index in range(suffixes):
            append(w.scratch, b"_extracted", 10)
        append(w.scratch, name.data + cut, name.size - cut)
        key = add_key(&w.document.keys, contents(w.scratch))
    return set_field(w.document, key, value)


cdef int make_way(Writer* w, const Row* row, int key, Value value) except -1 nogil:
    """Of a map above one of our names, only the member in the way moves. The others get dotted names."""
    cdef Slice name = name_of(&w.document.keys, key), member
    cdef JsonReader reader
    cdef size_t index
    cdef bint is_above = False
    for index in range(w.renaming_count):
        is_above |= is_parent(name, name_of(&w.document.keys, w.renamings[index].new))
    reader.arena, reader.scratch = &w.document.arena, w.scratch
    if not (is_above and value.kind == NESTED and open_reader(&reader, value.text, c'{')):
        return move_aside(w, row, key, value)
    while read_next(&reader, &member, &value) == FOUND:
        keep_copy(&w.document.arena, &member)  # it may lie in the scratch buffer
        w.scratch.size = 0
        append(w.scratch, name.data, name.size)
        append(w.scratch, b".", 1)
        append(w.scratch, member.data, member.size)
        key = add_key(&w.document.keys, contents(w.scratch))
        if must_move(w, key, value):
            make_way(w, row, key, value)
        elif find_field(row, key) or has_field(w.document, key):
            move_aside(w, row, key, value)
        else:
            set_field(w.document, key, value)
    return 0


cdef inline Timestamp time_to_send(const Row* row, int timestamp_key, int at_timestamp) noexcept nogil:
    """`timestamp`, unless that is only the time of reading and the event has an `@timestamp`."""
    cdef Timestamp own = time_of(row, timestamp_key)
    cdef const Field* other = find_field(row, at_timestamp)
    cdef bint is_read_time = own.seconds == row.meta.stream.read_at // 1_000_000_000
    return time_of(row, at_timestamp) if is_read_time and other and is_time(other) else own


cdef inline bint says(const Row* row, const Field* field, Timestamp sent) noexcept nogil:
    cdef Timestamp own = time_of(row, field.key)
    return is_time(field) and own.seconds == sent.seconds and own.nanos == sent.nanos


cdef inline bint is_renamed(Writer* w, const Field* field) noexcept nogil:
    cdef size_t index
    for index in range(w.renaming_count if field.kind != NESTED and field.kind != JSON_NULL else 0):
        if w.renamings[index].old == field.key:
            return True
    return False


def bulk_body(Batch batch not None, bytes action not None, dict renamings not None, reserved=()):
    cdef BytesBuilder body = BytesBuilder(batch.size + batch.count * (len(action) + EVENT_ID_SIZE + 64))
    cdef Scratch bound = Scratch(), scratch = Scratch()
    cdef Buffer* out = &body.buffer
    cdef Store store = derive(batch)
    cdef Rows* document = &store.rows
    cdef int timestamp_key = batch.key_of("timestamp"), at_timestamp = key_for(&document.keys, "@timestamp")
    cdef Timestamp sent
    cdef Slice start = view(action), name, path
    cdef char* time_text = take(&document.arena, 32)
    cdef bytearray role_bytes = bytearray(batch.keys.count + 1)
    cdef char* roles = role_bytes
    cdef Renaming pair
    cdef Writer w
    cdef const Field* field
    cdef const Row* row
    cdef size_t index, slot, size
    cdef bint has_renamed
    for old, new in renamings.items():
        pair = Renaming(key_for(&document.keys, old), key_for(&document.keys, new))
        append(&bound.buffer, &pair, sizeof(pair))
        role_bytes[batch.key_of(old)] = <char>NEAR_A_PATH  # An absent name has key -1, which sets the spare last byte.
    w = Writer(document, &scratch.buffer, <const Renaming*>bound.buffer.data, len(renamings))
    for index in range(batch.keys.count):
        for slot in range(w.renaming_count):
            name, path = name_of(batch.keys, index), name_of(&document.keys, w.renamings[slot].new)
            if is_parent(name, path) or is_same(name, path) or is_parent(path, name):
                roles[index] = NEAR_A_PATH
    for old in (*reserved, "@timestamp"):
        role_bytes[batch.key_of(old)] = <char>RESERVED
    with nogil:
        for index in range(batch.count):
            row, has_renamed = &batch.rows[index], False
            append(out, start.data, start.size)
            put_event_id(reserve(out, EVENT_ID_SIZE), &row.meta)
            out.size += EVENT_ID_SIZE
            append(out, b'"}}\n', 4)
            sent = time_to_send(row, timestamp_key, at_timestamp)
            size = put_timestamp(time_text, sent)
            set_field(document, at_timestamp, as_value(between(time_text, time_text + size), TEXT))
            for slot in range(w.renaming_count):
                field = find_field(row, w.renamings[slot].old) if w.renamings[slot].old < batch.keys.count else NULL
                if field and is_renamed(&w, field):
                    set_field(document, w.renamings[slot].new, value_of(field))
                    has_renamed = True
            for slot in range(row.count):
                field = &row.fields[slot]
                if (<int>field.key == timestamp_key and is_time(field)) or (<int>field.key == at_timestamp and says(row, field, sent)):
                    continue
                if roles[field.key] == NEAR_A_PATH and is_renamed(&w, field):
                    continue
                # An event with none of the renamed fields is the user's own document, so its names stay.
                if roles[field.key] == RESERVED or (roles[field.key] and has_renamed and must_move(&w, field.key, value_of(field))):
                    make_way(&w, row, field.key, value_of(field))
                else:
                    set_field(document, field.key, value_of(field))
            write_object(out, &document.keys, document.fields, document.field_count)
            append(out, b"\n", 1)
            drop_row(document)
    return body.finish()
