"""The tree of the key sequences in one batch. shapes.pxd walks it."""

cimport cython
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcmp

from logferry_native.core.memory cimport arena_free, take
from logferry_native.core.scan cimport LONGEST_HEAD, head_of

cdef enum:  # a line that would need more is parsed without the tree from there on
    MOST_SHAPES = 2048
    MOST_SIBLINGS = 12


@cython.final
cdef class Shapes:
    def __cinit__(self, uint32_t old_keys, int dropped):
        """Old fields, which a parsed row keeps but for the key `dropped`, have keys below `old_keys`."""
        self.old_keys, self.dropped = old_keys, dropped
        self.empty.longer, self.last.head_size = &self.last, SIZE_MAX

    def __dealloc__(self):
        arena_free(&self.arena)

    cdef int follow(self, Walk* walk, const Rows* rows, uint32_t key, Span lead) except -1 nogil:
        """After the parser itself has set a field. `lead` is padded, and must outlive the tree."""
        cdef Shape* shape = walk.shape
        cdef Shape** link
        cdef int siblings = 0
        cdef bint is_repeat = walk.indexed == rows.field_count
        walk.shape, walk.indexed = NULL, rows.field_count
        if not shape or is_repeat:
            return 0
        link = &shape.longer
        while link[0].other and not is_alike(link[0], key, lead):
            link, siblings = &link[0].other, siblings + 1
        if not link[0].other:
            if siblings == MOST_SIBLINGS or self.count == MOST_SHAPES:
                return 0
            link[0] = <Shape*>take(&self.arena, sizeof(Shape))
            describe(link[0], key, lead)
            link[0].longer = link[0].other = &self.last
            link[0].labels_size = shape.labels_size + rows.keys.items[key].label_size
            link[0].shadows = shape.shadows or (key < self.old_keys and <int>key != self.dropped)
            self.count, self.longest = self.count + 1, max(self.longest, <size_t>rows.field_count)
        walk.shape = link[0]
        return 0


cdef inline bint is_alike(const Shape* shape, uint32_t key, Span lead) noexcept nogil:
    return shape.key == key and shape.lead.size == lead.size and not memcmp(shape.lead.data, lead.data, lead.size)


cdef inline void describe(Shape* shape, uint32_t key, Span lead) noexcept nogil:
    shape.key, shape.lead, shape.head_size = key, lead, SIZE_MAX
    if 0 < lead.size <= LONGEST_HEAD:
        shape.head, shape.head_size = head_of(lead.data, lead.size), lead.size
