"""Searches a text for any number of secrets in one pass (Aho-Corasick)."""

cimport cython
from libc.string cimport memset

from logferry_native.core.memory cimport reserve
from logferry_native.core.text cimport is_digit, is_letter

cdef enum:
    SHORTEST_ECHO = 3
    SHORTEST_ECHO_WITHIN_A_WORD = 6


cdef inline bint in_word(char byte) noexcept nogil:
    return is_digit(byte) or is_letter(byte)


cdef inline uint32_t child_of(const Prefix* prefixes, uint32_t node, uint8_t byte) noexcept nogil:
    node = prefixes[node].child
    while node and prefixes[node].byte != byte:
        node = prefixes[node].sibling
    return node


cdef inline uint32_t step(const Prefix* prefixes, const uint32_t* first, uint32_t node, uint8_t byte) noexcept nogil:
    """The longest prefix that the text ends in, after one more byte."""
    cdef uint32_t child
    while node:
        child = child_of(prefixes, node, byte)
        if child:
            return child
        node = prefixes[node].fallback
    return first[byte]


@cython.final
cdef class Echoes:
    """Use it in this order for each event: `clear`, `add` every secret, then `find`."""

    def __cinit__(self):
        self.prefixes, self.queue = Scratch(), Scratch()

    cdef int clear(self) except -1 nogil:
        cdef Prefix root = Prefix(0, 0, 0, 0, 0, 0)
        if self.prefixes.buffer.size > sizeof(Prefix):
            memset(self.first, 0, sizeof(self.first))
        self.prefixes.buffer.size, self.is_linked = 0, False
        return append(&self.prefixes.buffer, &root, sizeof(root))

    cdef int add(self, Slice secret) except -1 nogil:
        cdef Prefix* prefixes
        cdef uint32_t node = 0, child
        cdef size_t index
        cdef uint8_t byte
        if secret.size < SHORTEST_ECHO:
            return 0
        reserve(&self.prefixes.buffer, secret.size * sizeof(Prefix))
        prefixes = <Prefix*>self.prefixes.buffer.data
        for index in range(secret.size):
            byte = secret.data[index]
            child = child_of(prefixes, node, byte) if node else self.first[byte]
            if not child:
                child = self.prefixes.buffer.size // sizeof(Prefix)
                self.prefixes.buffer.size += sizeof(Prefix)
                prefixes[child] = Prefix(0, prefixes[node].child, 0, 0, 0, byte)
                prefixes[node].child = child
                if not node:
                    self.first[byte] = child
            node = child
        if secret.size < SHORTEST_ECHO_WITHIN_A_WORD:
            prefixes[node].word_sizes = 1 << secret.size
        else:
            prefixes[node].longest = secret.size
        return 0

    cdef int link(self) except -1 nogil:
        """Give each prefix its fallback, and the secrets that end there. Shorter prefixes come first."""
        cdef Prefix* prefixes = <Prefix*>self.prefixes.buffer.data
        cdef size_t count = self.prefixes.buffer.size // sizeof(Prefix), index, queued = 1
        cdef uint32_t* queue = <uint32_t*>reserve(&self.queue.buffer, count * sizeof(uint32_t))
        cdef uint32_t node, child
        cdef Prefix* prefix
        queue[0] = 0
        for index in range(count):
            node = queue[index]
            child = prefixes[node].child
            while child:
                prefix = &prefixes[child]
                prefix.fallback = step(prefixes, self.first, prefixes[node].fallback, prefix.byte) if node else 0
                prefix.longest = max(prefix.longest, prefixes[prefix.fallback].longest)
                prefix.word_sizes |= prefixes[prefix.fallback].word_sizes
                queue[queued] = child
                queued, child = queued + 1, prefix.sibling
        self.is_linked = True
        return 0

    cdef int find(self, Slice text, Buffer* hits) except -1 nogil:
        """Add every echo in `text` to `hits`, with add_hit."""
        cdef const Prefix* prefixes = <const Prefix*>self.prefixes.buffer.data
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef uint32_t node = 0
        cdef int size
        if not prefixes[0].child:
            return 0
        if not self.is_linked:
            self.link()
        while at < end:
            node = step(prefixes, self.first, node, at[0])
            at += 1
            if not node:
                continue
            if prefixes[node].longest:
                add_hit(hits, between(at - prefixes[node].longest, at))
            elif prefixes[node].word_sizes and (at == end or not in_word(at[0])):
                for size in range(SHORTEST_ECHO, SHORTEST_ECHO_WITHIN_A_WORD):
                    if prefixes[node].word_sizes >> size & 1 and (at - size == text.data or not in_word(at[-size - 1])):
                        add_hit(hits, between(at - size, at))
        return 0
