"""The kernel of the `json` transform."""

from logferry_native.events.batch cimport Batch, derive, pick_from, seal
from logferry_native.json.reader cimport (
    FINISHED, FOUND, Reader, Step, open_reader, read_next, read_whole, take_usual_members,
)
from logferry_native.core.keys cimport prefixed_key
from logferry_native.core.marks cimport mark
from logferry_native.core.memory cimport Scratch, Span, between, view
from logferry_native.core.rows cimport Field, Rows, Store, Value, add_row, drop_row, find_field, set_field, value_of
from logferry_native.core.shapes cimport Shapes, Walk, begin_walk, end_walk, index_fields
from logferry_native.events.objects cimport key_for


cdef inline bint read_members(Reader* reader, Shapes shapes, Walk* walk, Rows* rows, Span prefix) except -1 nogil:
    """False if the object is malformed."""
    cdef const char* lead
    cdef Span name
    cdef Value value
    cdef Step step
    cdef int key
    while True:
        if walk.shape:
            take_usual_members(reader, shapes, walk, rows)
        lead = reader.at
        step = read_next(reader, &name, &value)
        if step != FOUND:
            return step == FINISHED
        index_fields(walk, rows)
        key = prefixed_key(&rows.keys, prefix, name, reader.scratch)
        set_field(rows, key, value)
        shapes.follow(walk, rows, key, between(lead, reader.value_at))


cdef inline bint read_into_field(Reader* reader, Rows* rows, int key) except -1 nogil:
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
    cdef Span before = view(encoded_prefix)
    cdef Store parsed = derive(batch), unmatched = pick_from(batch)
    cdef Rows* rows = &parsed.rows
    cdef Scratch scratch = Scratch(), mark_bits = Scratch()
    cdef int source_key = batch.key_of(source)
    cdef int target_key = -1 if target is None else key_for(&rows.keys, target)
    cdef Shapes shapes = Shapes(batch.keys.count, -1 if keep_source else source_key)
    cdef const Field* field
    cdef bint is_parsed
    cdef Walk walk
    cdef Reader reader
    cdef size_t index
    reader.arena, reader.scratch = &rows.arena, &scratch.buffer
    with nogil:
        for index in range(batch.count):
            field = find_field(&batch.rows[index], source_key)
            begin_walk(&walk, shapes)
            if not (field and open_reader(&reader, value_of(field).text, c'{')):
                is_parsed = False
            elif target_key >= 0:
                is_parsed, walk.shape = read_into_field(&reader, rows, target_key), NULL
            else:
                mark(&walk.marks, &mark_bits.buffer, value_of(field).text, c' ', c'"', c'"')
                is_parsed = read_members(&reader, shapes, &walk, rows, before)
            if is_parsed:
                end_walk(&walk, shapes, rows, &batch.rows[index], overwrite)
            else:
                drop_row(rows)
                add_row(&unmatched.rows, &batch.rows[index])
    return seal(parsed), seal(unmatched)
