"""Keeps `timestamp` a valid time, whatever a program has put there."""

from libc.string cimport memcmp, strlen

from logferry_native.core.keys cimport add_key, find_key
from logferry_native.core.memory cimport Buffer, Scratch, append, between, contents, keep, take, view
from logferry_native.core.rows cimport (
    TEXT, Field, Row, Rows, Store, Value, add_row, as_value, end_row, event_number_of, fill_from, find_field,
    set_field, value_of,
)
from logferry_native.events.batch cimport Batch, derive, seal
from logferry_native.events.objects cimport from_python
from logferry_native.values.event_time cimport INSTANT, is_time, read_logged_time, time_of
from logferry_native.values.timestamps cimport Timestamp, put_timestamp

cdef bytes TIMESTAMP = b"timestamp"
cdef const char* SUFFIX = b"_extracted"


cdef struct Check:
    const Row* inputs
    size_t input_count
    int input_key, key
    const Field* last_valid


cdef inline bint same(const Field* one, const Field* other) noexcept nogil:
    if not other:
        return False
    cdef Value a = value_of(one), b = value_of(other)
    return a.kind == b.kind and a.text.size == b.text.size and (
        a.text.data == b.text.data or memcmp(a.text.data, b.text.data, a.text.size) == 0
    )


cdef inline bint was_spoiled(Check* check, const Row* row) noexcept nogil:
    cdef const Field* field = find_field(row, check.key)
    cdef Timestamp timestamp
    cdef size_t number = event_number_of(row)
    if not field or number >= check.input_count or same(field, check.last_valid):
        return False
    if same(field, find_field(&check.inputs[number], check.input_key)):
        return False
    if read_logged_time(value_of(field), &timestamp) != INSTANT:
        return True
    check.last_valid = field
    return False


cdef int spare_key(Rows* out, const Row* row, int key, Buffer* name) except -1 nogil:
    """Add the suffix to the field's name until the name is free, or already holds the field's value."""
    cdef const Field* displaced = find_field(row, key)
    cdef const Field* holder
    name.size = 0
    append(name, out.keys.items[key].name, out.keys.items[key].name_size)
    while True:
        append(name, SUFFIX, strlen(SUFFIX))
        key = add_key(&out.keys, contents(name))
        holder = find_field(row, key)
        if not holder or same(displaced, holder):
            return key


def is_instant(str text not None):
    cdef Store owner = Store()
    cdef Timestamp timestamp
    cdef Value value
    from_python(&owner.rows.arena, text, &value)
    return read_logged_time(value, &timestamp) == INSTANT


def restore_times(Batch events not None, Batch inputs not None):
    cdef Check check
    cdef size_t index = 0, restored = 0
    cdef const Row* row
    cdef const Row* before
    cdef const Field* old
    cdef Value value
    cdef char* text
    if not events.count or not inputs.count:
        return events, 0
    check.inputs, check.input_count, check.last_valid = inputs.rows, inputs.count, NULL
    check.key = find_key(events.store.keys, view(TIMESTAMP))
    if check.key < 0:
        return events, 0
    check.input_key = find_key(inputs.store.keys, view(TIMESTAMP))
    with nogil:
        while index < events.count and not was_spoiled(&check, &events.rows[index]):
            index += 1
    if index == events.count:
        return events, 0
    cdef Store output = derive(events)
    cdef Rows* out = &output.rows
    cdef Scratch name = Scratch()
    with nogil:
        for index in range(events.count):
            row = &events.rows[index]
            if not was_spoiled(&check, row):
                add_row(out, row)
                continue
            before = &check.inputs[event_number_of(row)]
            old = find_field(before, check.input_key)
            if old and is_time(old):
                value = value_of(old)
                keep(&out.arena, &value.text)
            else:
                text = take(&out.arena, 32)
                value = as_value(between(text, text + put_timestamp(text, time_of(before, -1))), TEXT)
            fill_from(out, row, -1)
            set_field(out, spare_key(out, row, check.key, &name.buffer), value_of(find_field(row, check.key)))
            set_field(out, check.key, value)
            end_row(out, &row.meta)
            restored += 1
    return seal(output), restored
