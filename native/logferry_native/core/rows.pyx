"""The Store, which owns rows and their memory. rows.pxd defines the rows."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from logferry_native.core.keys cimport free_keys
from logferry_native.core.memory cimport arena_free, resize, take


@cython.final
@cython.no_gc
cdef class Store:
    """Owns rows. One thread fills it, and it never changes once a batch uses it."""

    def __cinit__(self):
        self.rows.serial = 1
        self.keys = &self.rows.keys
        self.ancestors = set()

    def __dealloc__(self):
        free(self.rows.items)
        free_keys(&self.rows.keys)
        arena_free(&self.rows.arena)

    cdef void detach_batch(self) noexcept:
        """Free the row array when its last batch goes.

        Derived stores copy rows, and need only the fields and values.
        """
        self.batch_count -= 1
        if not self.batch_count:
            free(self.rows.items)
            self.rows.items = NULL
            self.rows.count = self.rows.capacity = 0

    cdef int inherit(self, Store parent) except -1:
        """Keep alive all that the parent's rows point into."""
        self.ancestors.add(parent)
        self.ancestors.update(parent.ancestors)
        return 0

    cdef size_t own_bytes(self) noexcept:
        return (
            (0 if self.borrowed is None else len(self.borrowed))
            + sizeof(Rows) + self.rows.arena.nbytes + self.rows.capacity * sizeof(Row)
            + self.rows.keys.names.nbytes + self.rows.keys.capacity * (sizeof(Key) + 2 * sizeof(uint32_t))
        )


cdef int grow_rows(Rows* rows, size_t capacity) except -1 nogil:
    if capacity > rows.capacity:
        rows.items = <Row*>resize(rows.items, capacity * sizeof(Row))
        rows.capacity = capacity
    return 0


cdef int grow_fields(Rows* rows, size_t more) except -1 nogil:
    """Move the row under construction to where it has room for `more` fields."""
    cdef size_t room = 2 * <size_t>rows.field_count + more + min(4 * rows.count + 8, <size_t>4096)
    cdef Field* fields = <Field*>take(&rows.arena, room * sizeof(Field))
    if rows.field_count:
        memcpy(fields, rows.fields, rows.field_count * sizeof(Field))
    rows.fields, rows.field_room = fields, room
    return 0
