# Lines mostly repeat one another's keys, in order. A parser keeps the sequences that a batch has shown as a
# tree. While a line follows a path of it, a key costs one comparison, and cannot be in the row already.
from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Arena, Slice
from logferry_native.core.rows cimport (
    Field, Kind, Row, Rows, add_old_fields, as_field, bare_size, end_row, make_room,
)
from logferry_native.core.scan cimport Head, equal_padded, has_head, likely
from logferry_native.core.stop_bitmap cimport StopBitmap


cdef struct KeyPath:  # a sequence of different keys
    Slice key_text  # the text before the last key's value, such as `name=`; empty if it must be parsed each time
    Head head  # a copy of that, if it fits
    size_t head_size  # else SIZE_MAX
    uint32_t key  # the last
    KeyPath* child  # the first of those with one key more
    KeyPath* sibling  # the next with the same keys but the last
    size_t labels_size  # of all its keys
    bint shadows  # one of its keys may be an old field's too


cdef struct Walk:  # one line's way through the tree
    KeyPath* path  # of the row under construction; NULL once that has left the tree
    uint32_t indexed  # so many of its fields are known to has_field and set_field
    StopBitmap stops


cdef class KeyTree:
    cdef Arena arena
    cdef KeyPath root, sentinel  # every list of shapes ends with `last`, which nothing matches
    cdef size_t count, longest
    cdef uint32_t old_keys
    cdef int dropped
    cdef int follow(self, Walk* walk, const Rows* rows, uint32_t key, Slice key_text) except -1 nogil


cdef struct FastWalk:  # a walk, where a tight loop can keep it in registers
    KeyPath* path
    Field* field  # the next to be written
    size_t values_size


cdef inline void begin_walk(Walk* walk, KeyTree tree) noexcept nogil:
    walk.path, walk.indexed = &tree.root, 0


cdef inline int begin_fast_walk(FastWalk* fast, KeyTree tree, const Walk* walk, Rows* rows) except -1 nogil:
    make_room(rows, tree.longest - rows.field_count)
    fast[0] = FastWalk(walk.path, rows.fields + rows.field_count, rows.bare_sizes - walk.path.labels_size)
    return 0


cdef inline void end_fast_walk(const FastWalk* fast, Walk* walk, Rows* rows) noexcept nogil:
    walk.path = fast.path
    rows.field_count, rows.bare_sizes = fast.field - rows.fields, fast.values_size + fast.path.labels_size


cdef inline KeyPath* find_child(KeyPath* path, const char* at, size_t left) noexcept nogil:
    """The longer shape whose lead is at `at`, with at least a byte after it; or NULL."""
    cdef KeyPath* child = path.child
    if likely(child.head_size < left and has_head(at, &child.head)):
        return child
    while child.sibling:
        if 0 < child.key_text.size < left and equal_padded(at, child.key_text.data, child.key_text.size):
            return child
        child = child.sibling
    return NULL


cdef inline void take_value(FastWalk* fast, KeyPath* child, Slice value, Kind kind, bint plain) noexcept nogil:
    fast.field[0] = as_field(child.key, value, kind, plain)
    fast.path, fast.field, fast.values_size = child, fast.field + 1, fast.values_size + value.size


cdef inline void index_fields(Walk* walk, Rows* rows) noexcept nogil:
    """After a stride, before the row is added to in any other way."""
    cdef uint32_t slot
    for slot in range(walk.indexed, rows.field_count):
        rows.keys.items[rows.fields[slot].key].last_row, rows.keys.items[rows.fields[slot].key].slot = rows.serial, slot
    walk.indexed = rows.field_count


cdef inline int end_walk(Walk* walk, KeyTree tree, Rows* rows, const Row* old, bint overwrite) except -1 nogil:
    """Add the old fields, and end the row."""
    cdef const Field* field = old.fields
    cdef const Field* last = field + old.count
    cdef int dropped = tree.dropped
    cdef size_t size = 0
    cdef Field* to
    if not walk.path or walk.path.shadows:
        index_fields(walk, rows)
        add_old_fields(rows, old, dropped, overwrite)
        return end_row(rows, &old.meta)
    make_room(rows, old.count)
    to = rows.fields + rows.field_count
    while field < last:
        if <int>field.key != dropped:
            size += bare_size(rows.keys.items, field)
            to[0] = field[0]
            to += 1
        field += 1
    rows.field_count, rows.bare_sizes = to - rows.fields, rows.bare_sizes + size
    return end_row(rows, &old.meta)
