"""The kernel of the `json` transform."""

from logferry_native.batch cimport Batch, derive, pick_from, seal
from logferry_native.json_reader cimport (
    FINISHED, FOUND, Reader, Step, open_reader, read_next, read_whole, take_usual_members,
)
from logferry_native.keys cimport prefixed_key
from logferry_native.memory cimport Scratch, Span, view
from logferry_native.rows cimport (
    Field, Rows, Store, Value, add_old_fields, add_row, drop_row, end_row, find_field, set_field, value_of,
)
from logferry_native.values cimport key_for


cdef inline bint read_object(Reader* reader, Rows* rows, int target, Span prefix) except -1 nogil:
    """Put the object in the row under construction. False if it is malformed."""
    cdef Span name
    cdef Value value
    cdef Step step
    if target >= 0:
        if read_whole(reader, &value) != FINISHED:
            return False
        set_field(rows, target, value)
        return True
    while True:
        if not prefix.size:
            take_usual_members(reader, rows)
        step = read_next(reader, &name, &value)
        if step != FOUND:
            return step == FINISHED
        set_field(rows, prefixed_key(&rows.keys, prefix, name, reader.scratch), value)


def parse_json(
    Batch batch not None, str source not None, str target=None, bint keep_source=True, *,
    str prefix not None="", bint overwrite=True,
):
    cdef bytes encoded_prefix = prefix.encode()
    cdef Span before = view(encoded_prefix)
    cdef Store parsed = derive(batch), unmatched = pick_from(batch)
    cdef Rows* rows = &parsed.rows
    cdef Scratch scratch = Scratch()
    cdef int source_key = batch.key_of(source)
    cdef int target_key = -1 if target is None else key_for(&rows.keys, target)
    cdef const Field* field
    cdef Reader reader
    cdef size_t index
    reader.arena, reader.scratch = &rows.arena, &scratch.buffer
    with nogil:
        for index in range(batch.count):
            field = find_field(&batch.rows[index], source_key)
            if (
                field and open_reader(&reader, value_of(field).text, c'{')
                and read_object(&reader, rows, target_key, before)
            ):
                add_old_fields(rows, &batch.rows[index], -1 if keep_source else source_key, overwrite)
                end_row(rows, &batch.rows[index].source)
            else:
                drop_row(rows)
                add_row(&unmatched.rows, &batch.rows[index])
    return seal(parsed), seal(unmatched)
