# Lines mostly repeat one another's keys, in order. A parser keeps the sequences that a batch has shown as a
# tree. While a line follows a path of it, a key costs one comparison, and cannot be in the row already.
from libc.stdint cimport uint32_t

from logferry_native.core.marks cimport Marks
from logferry_native.core.memory cimport Arena, Span
from logferry_native.core.rows cimport (
    Field, Kind, Row, Rows, add_old_fields, as_field, bare_size, end_row, make_room,
)
from logferry_native.core.scan cimport Head, equal_padded, has_head, likely


cdef struct Shape:  # a sequence of different keys
    Span lead  # the text before the last key's value, such as `name=`; empty if it must be parsed each time
    Head head  # a copy of that, if it fits
    size_t head_size  # else SIZE_MAX
    uint32_t key  # the last
    Shape* longer  # the first of those with one key more
    Shape* other  # the next with the same keys but the last
    size_t labels_size  # of all its keys
    bint shadows  # one of its keys may be an old field's too


cdef struct Walk:  # one line's way through the tree
    Shape* shape  # of the row under construction; NULL once that has left the tree
    uint32_t indexed  # so many of its fields are known to has_field and set_field
    Marks marks


cdef class Shapes:
    cdef Arena arena
    cdef Shape empty, last  # every list of shapes ends with `last`, which nothing matches
    cdef size_t count, longest
    cdef uint32_t old_keys
    cdef int dropped
    cdef int follow(self, Walk* walk, const Rows* rows, uint32_t key, Span lead) except -1 nogil


cdef struct Stride:  # a walk, where a tight loop can keep it in registers
    Shape* shape
    Field* field  # the next to be written
    size_t values_size


cdef inline void begin_walk(Walk* walk, Shapes shapes) noexcept nogil:
    walk.shape, walk.indexed = &shapes.empty, 0


cdef inline int begin_stride(Stride* stride, Shapes shapes, const Walk* walk, Rows* rows) except -1 nogil:
    make_room(rows, shapes.longest - rows.field_count)
    stride[0] = Stride(walk.shape, rows.fields + rows.field_count, rows.bare_sizes - walk.shape.labels_size)
    return 0


cdef inline void end_stride(const Stride* stride, Walk* walk, Rows* rows) noexcept nogil:
    walk.shape = stride.shape
    rows.field_count, rows.bare_sizes = stride.field - rows.fields, stride.values_size + stride.shape.labels_size


cdef inline Shape* find_lead(Shape* shape, const char* at, size_t left) noexcept nogil:
    """The longer shape whose lead is at `at`, with at least a byte after it; or NULL."""
    cdef Shape* longer = shape.longer
    if likely(longer.head_size < left and has_head(at, &longer.head)):
        return longer
    while longer.other:
        if 0 < longer.lead.size < left and equal_padded(at, longer.lead.data, longer.lead.size):
            return longer
        longer = longer.other
    return NULL


cdef inline void take_value(Stride* stride, Shape* longer, Span value, Kind kind, bint plain) noexcept nogil:
    stride.field[0] = as_field(longer.key, value, kind, plain)
    stride.shape, stride.field, stride.values_size = longer, stride.field + 1, stride.values_size + value.size


cdef inline void index_fields(Walk* walk, Rows* rows) noexcept nogil:
    """After a stride, before the row is added to in any other way."""
    cdef uint32_t slot
    for slot in range(walk.indexed, rows.field_count):
        rows.keys.items[rows.fields[slot].key].last_row, rows.keys.items[rows.fields[slot].key].slot = rows.serial, slot
    walk.indexed = rows.field_count


cdef inline int end_walk(Walk* walk, Shapes shapes, Rows* rows, const Row* old, bint overwrite) except -1 nogil:
    """Add the old fields, and end the row."""
    cdef const Field* field = old.fields
    cdef const Field* last = field + old.count
    cdef int dropped = shapes.dropped
    cdef size_t size = 0
    cdef Field* to
    if not walk.shape or walk.shape.shadows:
        index_fields(walk, rows)
        add_old_fields(rows, old, dropped, overwrite)
        return end_row(rows, &old.source)
    make_room(rows, old.count)
    to = rows.fields + rows.field_count
    while field < last:
        if <int>field.key != dropped:
            size += bare_size(rows.keys.items, field)
            to[0] = field[0]
            to += 1
        field += 1
    rows.field_count, rows.bare_sizes = to - rows.fields, rows.bare_sizes + size
    return end_row(rows, &old.source)
