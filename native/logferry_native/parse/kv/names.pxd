# Key names and prefixes in which %{field} stands for a field's value.

from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Arena, Scratch, Slice
from logferry_native.core.rows cimport Row
from logferry_native.events.batch cimport Batch


cdef struct TemplatePart:
    Slice text  # The part as written. It is also the result if its field is missing.
    int key  # The key, in the current batch, of the field that fills this part, or -1.
    bint is_last  # This is the last part of its name.


cdef class Names:
    cdef Keys fixed
    cdef Arena arena
    cdef list fields  # for each part, a field's name or None
    cdef TemplatePart* parts
    cdef size_t part_count
    cdef Scratch expanded  # for the current event: each name's size, then its text
    cdef int bind(self, Batch batch) except -1
    cdef int expand(self, const Row* row) except -1 nogil
    cdef bint holds(self, Slice name) noexcept nogil
    cdef Slice only(self) noexcept nogil
