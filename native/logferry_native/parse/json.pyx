"""The kernel of the `json` transform."""

from logferry_native.core.key_tree cimport KeyTree, Walk, begin_walk, index_fields
from logferry_native.core.keys cimport prefixed_key
from logferry_native.core.memory cimport Scratch, Slice, between, contents, keep, view
from logferry_native.core.rows cimport (
    Field, Row, Rows, Store, Value, add_row, drop_row, end_row, find_field, set_field, value_of,
)
from logferry_native.core.stop_bitmap cimport find_stops
from logferry_native.events.batch cimport Batch, derive, pick_from, seal
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport (
    FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next, read_whole, take_members_fast,
)
from logferry_native.json.repair cimport repair_json
from logferry_native.parse.merger cimport Merger, end_walk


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


def parse_json(
    Batch batch not None, str source not None, str target=None, bint keep_source=True, *,
    str prefix not None="", Merger merger=None,
):
    cdef bytes encoded_prefix = prefix.encode()
    cdef Slice before = view(encoded_prefix), text
    cdef Store parsed = derive(batch), unmatched = pick_from(batch)
    cdef Rows* rows = &parsed.rows
    cdef Scratch scratch = Scratch(), stop_bits = Scratch()
    cdef int source_key = batch.key_of(source), dropped = -1 if keep_source else source_key
    cdef int target_key = -1 if target is None else key_for(&rows.keys, target)
    cdef KeyTree tree = KeyTree(batch.keys.count, dropped)
    cdef const Field* field
    cdef const Row* row
    cdef bint is_repaired
    cdef Value whole
    cdef Walk walk
    cdef JsonReader reader
    cdef size_t index
    if merger is None:
        merger = Merger(overwrite=True, time_field="")
    merger.bind(parsed, dropped)
    reader.arena, reader.scratch = &rows.arena, &scratch.buffer
    with nogil:
        for index in range(batch.count):
            row = &batch.rows[index]
            field = find_field(row, source_key)
            if not (field and open_reader(&reader, value_of(field).text, c'{')):
                add_row(&unmatched.rows, row)
                continue
            text, is_repaired = value_of(field).text, False
            while True:
                if target_key < 0:
                    begin_walk(&walk, tree)
                    find_stops(&walk.stops, &stop_bits.buffer, text, c' ', c'"', c'"')
                    if read_members(&reader, tree, &walk, rows, before):
                        end_walk(merger, &walk, rows, row)
                        break
                elif read_whole(&reader, &whole) == FINISHED:
                    merger.merge_map(rows, row, target_key, whole)
                    end_row(rows, &row.meta)
                    break
                drop_row(rows)
                if is_repaired or not repair_json(&scratch.buffer, text):
                    add_row(&unmatched.rows, row)
                    break
                text, is_repaired = contents(&scratch.buffer), True
                keep(&rows.arena, &text)
                open_reader(&reader, text, c'{')
    return seal(parsed), seal(unmatched)
