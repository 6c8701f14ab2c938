# The layout of events in memory, and the functions that build them.
#
# An event is a Row of Fields. `Rows` builds one row at a time, the "row under construction": set_field adds
# to it, end_row completes it and drop_row discards it.

from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t

from logferry_native.core.keys cimport Key, Keys
from logferry_native.core.memory cimport Arena, Slice, between


cdef extern from *:
    """
    typedef struct { const char *data; uint32_t size; uint32_t key : 28, kind : 3, plain : 1; } lf_field;
    static inline lf_field lf_make_field(const char *data, uint32_t size, uint32_t key, int kind, int plain) {
        return (lf_field){data, size, key, kind, plain};
    }
    static const char lf_true[72] __attribute__((unused)) = "true";
    """
    ctypedef struct Field "lf_field":
        const char* data  # Padded. It points into the batch's Store or one of its ancestors.
        uint32_t size
        uint32_t key
        uint32_t kind
        bint plain  # The value is TEXT that is known to need no JSON escape or UTF-8 repair.

    Field make_field "lf_make_field" (const char* data, uint32_t size, uint32_t key, int kind, bint plain) nogil
    const char* TRUE_TEXT "lf_true"


cdef extern from * nogil:
    """
    #ifdef LOGFERRY_SANITIZE
    #include <stdio.h>
    #include <stdlib.h>
    static inline void lf_assert_row_size(size_t recorded, size_t measured) {
        if (recorded == measured) return;
        fprintf(stderr, "logferry: a row's size is recorded as %zu, but measures %zu\\n", recorded, measured);
        abort();
    }
    #define LF_CHECKS_ROW_SIZES 1
    #else
    static inline void lf_assert_row_size(size_t recorded, size_t measured) {}
    #define LF_CHECKS_ROW_SIZES 0
    #endif
    """
    const bint CHECKS_ROW_SIZES "LF_CHECKS_ROW_SIZES"  # A constant, so other builds compile the checks away.
    void assert_row_size "lf_assert_row_size" (size_t recorded, size_t measured)


cdef enum Kind:  # Spools store these numbers, so never change them.
    TEXT = 0  # Text that may be invalid UTF-8, which the JSON writer repairs.
    BYTES = 1
    NUMBER = 2  # This kind and those below hold valid one-line JSON, which is written as it is.
    BOOLEAN = 3
    JSON_NULL = 4
    NESTED = 5


cdef struct Value:
    Slice text
    Kind kind


cdef struct Stream:
    char[16] id
    int64_t read_at  # nanoseconds since the epoch
    Slice name


cdef struct Metadata:  # Where an event came from. Python sees the first three members as an Origin.
    const Stream* stream
    uint64_t offset
    uint64_t branch  # tells apart the events that have one offset
    uint32_t position  # The event's order within the engine's step. combine.merge sorts by it.
    uint32_t tag  # A caller's label, which kernels keep. Use event_number_of or input_port_of to read it.


cdef struct Row:
    const Field* fields  # No two have the same key.
    uint32_t count
    uint32_t size  # The size as a line of JSON, capped at UINT32_MAX. Read it through row_size.
    Metadata meta


cdef struct Rows:
    Row* items
    size_t count
    size_t capacity
    Keys keys
    Arena arena
    Field* fields  # The fields of the row under construction.
    uint32_t field_count
    size_t field_room
    size_t bare_sizes  # The sum of bare_size over those fields. Whatever changes them must update it.
    uint32_t serial  # Identifies the row under construction, for Key.last_row. It is never zero.


cdef class Store:
    cdef Rows rows
    cdef const Keys* keys  # The store's own keys, or an ancestor's if it was made by pick_from.
    cdef set ancestors
    cdef bytes borrowed  # Input bytes that fields point into, kept alive to save a copy.
    cdef size_t batch_count  # How many batches use these rows.
    cdef void detach_batch(self) noexcept
    cdef int inherit(self, Store parent) except -1
    cdef size_t own_bytes(self) noexcept


cdef int grow_rows(Rows* rows, size_t capacity) except -1 nogil
cdef int grow_fields(Rows* rows, size_t more) except -1 nogil


# A row has one tag, so setting its event number erases its input port, and the reverse. Spools do not store it.

cdef inline uint32_t event_number_of(const Row* row) noexcept nogil:
    """The index, in the batch that was last numbered, of the event that this row was made from."""
    return row.meta.tag


cdef inline void set_event_number(Row* row, uint32_t number) noexcept nogil:
    row.meta.tag = number


cdef inline uint32_t input_port_of(const Row* row) noexcept nogil:
    """The port by which this row reached a transform that merges several inputs, such as `lookup`."""
    return row.meta.tag


cdef inline void set_input_port(Row* row, uint32_t port) noexcept nogil:
    row.meta.tag = port


cdef inline Value as_value(Slice text, Kind kind) noexcept nogil:
    cdef Value value
    value.text = text
    value.kind = kind
    return value


cdef inline Value value_of(const Field* field) noexcept nogil:
    return as_value(between(field.data, field.data + field.size), <Kind>field.kind)


cdef inline Field as_field(uint32_t key, Slice text, Kind kind, bint plain) noexcept nogil:
    return make_field(text.data, text.size, key, kind, plain)


cdef inline size_t bare_size(const Key* keys, const Field* field) noexcept nogil:
    """The size of a field's label and value, without the value's quotes."""
    return <size_t>keys[field.key].label_size + field.size


cdef inline size_t line_size(size_t bare_sizes, size_t field_count) noexcept nogil:
    """Add two quotes for each field, the braces and a newline."""
    return bare_sizes + 2 * field_count + 3


cdef inline size_t measure(const Key* keys, const Field* fields, size_t count) noexcept nogil:
    cdef size_t size = 0, index
    for index in range(count):
        size += bare_size(keys, &fields[index])
    return line_size(size, count)


cdef inline void check_row_size(const Keys* keys, const Row* row) noexcept nogil:
    """In the sanitizer build, abort unless the row's recorded size is what its fields add up to.

    Whatever adds fields keeps `Rows.bare_sizes` up to date by hand. The JSON writer reserves the recorded size
    and then writes without bounds checks, and a buffer's spare room would hide most overruns from ASan.
    """
    if CHECKS_ROW_SIZES:
        assert_row_size(row.size, min(measure(keys.items, row.fields, row.count), <size_t>UINT32_MAX))


cdef inline size_t row_size(const Keys* keys, const Row* row) noexcept nogil:
    """The room that the row needs as a line of JSON, not counting escapes and base64."""
    check_row_size(keys, row)
    return row.size if row.size < UINT32_MAX else measure(keys.items, row.fields, row.count)


cdef inline Value true_value() noexcept nogil:
    return as_value(between(TRUE_TEXT, TRUE_TEXT + 4), BOOLEAN)


cdef inline const Field* find_field(const Row* row, int key) noexcept nogil:
    cdef uint32_t index
    for index in range(row.count):
        if <int>row.fields[index].key == key:
            return &row.fields[index]
    return NULL


cdef inline bint has_field(const Rows* rows, uint32_t key) noexcept nogil:
    return rows.keys.items[key].last_row == rows.serial


cdef inline int set_field(Rows* rows, uint32_t key, Value value) except -1 nogil:
    """Add a field to the row under construction, or replace the one of that name."""
    cdef Key* entry = &rows.keys.items[key]
    if entry.last_row != rows.serial:
        if rows.field_count == rows.field_room:
            grow_fields(rows, 1)
        entry.last_row = rows.serial
        entry.slot = rows.field_count
        rows.field_count += 1
        rows.bare_sizes += entry.label_size
    else:
        rows.bare_sizes -= rows.fields[entry.slot].size
    rows.fields[entry.slot] = as_field(key, value.text, value.kind, False)
    rows.bare_sizes += <uint32_t>value.text.size
    return 0


cdef inline int make_room(Rows* rows, size_t more) except -1 nogil:
    if rows.field_count + more > rows.field_room:
        grow_fields(rows, more)
    return 0


cdef inline int fill_from(Rows* rows, const Row* row, int except_key) except -1 nogil:
    """Add those fields of `row` that the row under construction lacks."""
    cdef const Field* field = row.fields
    cdef const Field* last = field + row.count
    make_room(rows, row.count)
    # Locals stay in registers. The compiler must assume that any write could change `rows`.
    cdef Key* keys = rows.keys.items
    cdef Field* fields = rows.fields
    cdef uint32_t serial = rows.serial, count = rows.field_count
    cdef size_t size = 0
    cdef Key* key
    while field < last:
        key = &keys[field.key]
        if <int>field.key != except_key and key.last_row != serial:
            size += bare_size(keys, field)
            fields[count] = field[0]
            key.last_row, key.slot = serial, count
            count += 1
        field += 1
    rows.field_count, rows.bare_sizes = count, rows.bare_sizes + size
    return 0


cdef inline int add_old_fields(Rows* rows, const Row* row, int except_key, bint overwrite) except -1 nogil:
    """Add the input row's fields after the parsed ones.

    Without `overwrite`, an input field wins a clash of names.
    """
    cdef uint32_t index
    if overwrite:
        return fill_from(rows, row, except_key)
    for index in range(row.count):
        if <int>row.fields[index].key != except_key:
            set_field(rows, row.fields[index].key, value_of(&row.fields[index]))
    return 0


cdef inline void remove_field(Rows* rows, uint32_t key) noexcept nogil:
    cdef uint32_t slot
    if not has_field(rows, key):
        return
    rows.keys.items[key].last_row = 0
    rows.bare_sizes -= bare_size(rows.keys.items, &rows.fields[rows.keys.items[key].slot])
    rows.field_count -= 1
    for slot in range(rows.keys.items[key].slot, rows.field_count):
        rows.fields[slot] = rows.fields[slot + 1]
        rows.keys.items[rows.fields[slot].key].slot = slot


cdef inline Row* new_row(Rows* rows) except NULL nogil:
    if rows.count == rows.capacity:
        grow_rows(rows, 2 * rows.capacity or 16)
    rows.count += 1
    return &rows.items[rows.count - 1]


cdef inline int add_row(Rows* rows, const Row* row) except -1 nogil:
    cdef Row* copy = new_row(rows)
    copy[0] = row[0]
    return 0


cdef inline void drop_row(Rows* rows) noexcept nogil:
    """Forget the row under construction."""
    rows.field_count = rows.bare_sizes = 0
    rows.serial += 1


cdef inline int end_row(Rows* rows, const Metadata* meta) except -1 nogil:
    cdef size_t count = rows.field_count, size = min(line_size(rows.bare_sizes, count), <size_t>UINT32_MAX)
    cdef Row* row = new_row(rows)
    row.fields, row.count, row.size, row.meta = rows.fields, count, size, meta[0]
    check_row_size(&rows.keys, row)
    if count:
        rows.fields += count
        rows.field_room -= count
    drop_row(rows)
    return 0


cdef inline uint64_t branch_off(uint64_t branch, uint64_t way) noexcept nogil:
    """Derive the branch of the `way`th event made from another.

    Event ids depend on this, so never change it.
    """
    branch = (branch ^ (branch >> 31)) * 0x9E3779B97F4A7C15ULL + way
    branch = (branch ^ (branch >> 30)) * 0xBF58476D1CE4E5B9ULL
    branch = (branch ^ (branch >> 27)) * 0x94D049BB133111EBULL
    return branch ^ (branch >> 31)
