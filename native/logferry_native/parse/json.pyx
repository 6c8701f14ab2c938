"""The kernel of the `json` transform."""

from logferry_native.core.key_tree cimport KeyTree, Walk, begin_walk, end_walk, index_fields
from logferry_native.core.keys cimport prefixed_key
from logferry_native.core.memory cimport Scratch, Slice, between, view
from logferry_native.core.rows cimport (
    Field, Rows, Store, Value, add_row, drop_row, find_field, set_field, value_of,
)
from logferry_native.core.stop_bitmap cimport find_stops
from logferry_native.events.batch cimport Batch, derive, pick_from, seal
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport (
    FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next, read_whole, take_members_fast,
)


cdef inline bint read_members(JsonReader* reader, KeyTree tree, Walk* walk, Rows* rows, Slice prefix) except -1 nogil:
    """Add the object's members to the row under construction. Returns False if the object is malformed."""
    cdef const char* key_text
    cdef Slice name
    cdef Value value
    cdef ReadStatus status
    cdef int key
    while True:
        if walk.path:
            take_members_fast(reader, tree, walk, rows)
        key_text = reader.at
        status = read_next(reader, &name, &value)
        if status != FOUND:
            return status == FINISHED
        index_fields(walk, rows)
        key = prefixed_key(&rows.keys, prefix, name, reader.scratch)
        set_field(rows, key, value)
        tree.follow(walk, rows, key, between(key_text, reader.value_at))


cdef inline bint read_into_field(JsonReader* reader, Rows* rows, int key) except -1 nogil:
    cdef Value value
    if read_whole(reader, &value) != FINISHED:
        return False
    set_field(rows, key, value)
    return True


def parse_json(
    Batch batch not None, str source not None, str target=None, bint keep_source=True, *,
    str prefix not None="", bint overwrite=True,
):
    cdef bytes encoded_prefix = prefix.encode()
    cdef Slice before = view(encoded_prefix)
    cdef Store parsed = derive(batch), unmatched = pick_from(batch)
    cdef Rows* rows = &parsed.rows
    cdef Scratch scratch = Scratch(), stop_bits = Scratch()
    cdef int source_key = batch.key_of(source)
    cdef int target_key = -1 if target is None else key_for(&rows.keys, target)
    cdef KeyTree tree = KeyTree(batch.keys.count, -1 if keep_source else source_key)
    cdef const Field* field
    cdef bint is_parsed
    cdef Walk walk
    cdef JsonReader reader
    cdef size_t index
    reader.arena, reader.scratch = &rows.arena, &scratch.buffer
    with nogil:
        for index in range(batch.count):
            field = find_field(&batch.rows[index], source_key)
            begin_walk(&walk, tree)
            if not (field and open_reader(&reader, value_of(field).text, c'{')):
                is_parsed = False
            elif target_key >= 0:
                is_parsed, walk.path = read_into_field(&reader, rows, target_key), NULL
            else:
                find_stops(&walk.stops, &stop_bits.buffer, value_of(field).text, c' ', c'"', c'"')
                is_parsed = read_members(&reader, tree, &walk, rows, before)
            if is_parsed:
                end_walk(&walk, tree, rows, &batch.rows[index], overwrite)
            else:
                drop_row(rows)
                add_row(&unmatched.rows, &batch.rows[index])
    return seal(parsed), seal(unmatched)
