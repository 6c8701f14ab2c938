# Finds the copies ("echoes") of an event's secret values in its other text.

from libc.stdint cimport uint8_t, uint32_t

from logferry_native.core.memory cimport Buffer, Scratch, Slice, append, between


cdef struct Prefix:  # A node of the trie. Links are indexes, and 0 is both the root and "none".
    uint32_t child
    uint32_t sibling
    uint32_t fallback  # The longest proper suffix of this prefix that is in the trie too.
    uint32_t longest  # The size of the longest secret that ends here and counts within a word, or 0.
    uint8_t word_sizes  # Bit n is set if a secret of n bytes ends here and counts only as a whole word.
    uint8_t byte


cdef class Echoes:
    cdef Scratch prefixes, queue
    cdef uint32_t[256] first  # The root's children, by byte.
    cdef bint is_linked
    cdef int clear(self) except -1 nogil
    cdef int add(self, Slice secret) except -1 nogil
    cdef int link(self) except -1 nogil
    cdef int find(self, Slice text, Buffer* hits) except -1 nogil


cdef inline int add_hit(Buffer* hits, Slice found) except -1 nogil:
    """Append to an array of slices, first absorbing those at its end that `found` touches."""
    cdef const Slice* last
    while hits.size:
        last = <const Slice*>(hits.data + hits.size) - 1
        if last.data > found.data + found.size or found.data > last.data + last.size:
            break
        found = between(min(last.data, found.data), max(last.data + last.size, found.data + found.size))
        hits.size -= sizeof(Slice)
    return append(hits, &found, sizeof(found))
