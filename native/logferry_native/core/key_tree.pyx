"""Builds the tree of the key orders in one batch. key_tree.pxd explains and walks it."""

cimport cython
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcmp

from logferry_native.core.memory cimport arena_free, take
from logferry_native.core.scan cimport LONGEST_HEAD, head_of

cdef enum:  # A line that would exceed these limits is parsed without the tree from there on.
    MAX_PATHS = 2048
    MAX_SIBLINGS = 12


@cython.final
cdef class KeyTree:
    def __cinit__(self, uint32_t old_keys, int dropped):
        """Input fields have keys below `old_keys`. A parsed row keeps all of them except `dropped`."""
        self.old_keys, self.dropped = old_keys, dropped
        self.root.child, self.sentinel.head_size = &self.sentinel, SIZE_MAX

    def __dealloc__(self):
        arena_free(&self.arena)

    cdef int follow(self, Walk* walk, const Rows* rows, uint32_t key, Slice key_text) except -1 nogil:
        """Advance the walk past a field that the slow path set, growing the tree if need be.

        `key_text` must be padded and outlive the tree.
        """
        cdef KeyPath* path = walk.path
        cdef KeyPath** link
        cdef int siblings = 0
        cdef bint is_repeat = walk.indexed == rows.field_count
        walk.path, walk.indexed = NULL, rows.field_count
        if not path or is_repeat:
            return 0
        link = &path.child
        while link[0].sibling and not is_same_path(link[0], key, key_text):
            link, siblings = &link[0].sibling, siblings + 1
        if not link[0].sibling:
            if siblings == MAX_SIBLINGS or self.count == MAX_PATHS:
                return 0
            link[0] = <KeyPath*>take(&self.arena, sizeof(KeyPath))
            describe(link[0], key, key_text)
            link[0].child = link[0].sibling = &self.sentinel
            link[0].labels_size = path.labels_size + rows.keys.items[key].label_size
            link[0].shadows = path.shadows or (key < self.old_keys and <int>key != self.dropped)
            self.count, self.longest = self.count + 1, max(self.longest, <size_t>rows.field_count)
        walk.path = link[0]
        return 0


cdef inline bint is_same_path(const KeyPath* path, uint32_t key, Slice key_text) noexcept nogil:
    return (
        path.key == key and path.key_text.size == key_text.size
        and not memcmp(path.key_text.data, key_text.data, key_text.size)
    )


cdef inline void describe(KeyPath* path, uint32_t key, Slice key_text) noexcept nogil:
    path.key, path.key_text, path.head_size = key, key_text, SIZE_MAX
    if 0 < key_text.size <= LONGEST_HEAD:
        path.head, path.head_size = head_of(key_text.data, key_text.size), key_text.size
