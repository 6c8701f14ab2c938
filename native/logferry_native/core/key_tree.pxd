# Predicts a line's next key from the key orders seen earlier in the batch.
#
# Lines mostly repeat the same keys in the same order, so the kv and JSON parsers keep those orders as a tree.
# While a line follows a path of the tree, each key costs one comparison and cannot be a duplicate.

from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Arena, Slice
from logferry_native.core.rows cimport Field, Kind, Rows, as_field, make_room
from logferry_native.core.scan cimport Head, equal_padded, has_head, likely
from logferry_native.core.stop_bitmap cimport StopBitmap


cdef struct KeyPath:  # A node of the tree. It stands for the sequence of distinct keys that leads to it.
    # The text before the last key's value, such as `name=`. Empty if it must be parsed each time.
    Slice key_text
    Head head  # key_text prepared for a quick comparison, if it is short enough.
    size_t head_size  # The size of `head`, or SIZE_MAX if there is none.
    uint32_t key  # The last key of the sequence.
    KeyPath* child  # The first path that extends this one by a key.
    KeyPath* sibling  # The next path with the same parent.
    size_t labels_size  # The total label size of the sequence's keys.
    bint shadows  # A key of the sequence may also be a field of the input row.


cdef struct Walk:  # One line's position in the tree.
    KeyPath* path  # The keys of the row under construction, or NULL once the row has left the tree.
    uint32_t indexed  # How many of the row's fields has_field and set_field know about.
    StopBitmap stops


cdef class KeyTree:
    cdef Arena arena
    cdef KeyPath root, sentinel  # Every list of siblings ends with `sentinel`, which matches nothing.
    cdef size_t count, longest
    cdef uint32_t old_keys
    cdef int dropped
    cdef int follow(self, Walk* walk, const Rows* rows, uint32_t key, Slice key_text) except -1 nogil


cdef struct FastWalk:  # A copy of a walk's state that a tight loop can keep in registers.
    KeyPath* path
    Field* field  # The next field to write.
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
    """The child whose key text is at `at`, with at least one byte after it, or NULL."""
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
    """Make the fields that a fast walk added known to has_field and set_field.

    Call it before using either.
    """
    cdef uint32_t slot
    for slot in range(walk.indexed, rows.field_count):
        rows.keys.items[rows.fields[slot].key].last_row, rows.keys.items[rows.fields[slot].key].slot = rows.serial, slot
    walk.indexed = rows.field_count
