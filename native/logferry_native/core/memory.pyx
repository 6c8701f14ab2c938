"""Arenas and buffers: the only places that allocate."""

cimport cython
from cpython.ref cimport Py_XDECREF
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memset

from logferry_native.core.scan cimport PADDING

import os


cdef extern from *:
    """
    /* Under the sanitizer each allocation gets a block of its own, so that overruns show. */
    #ifdef __SANITIZE_ADDRESS__
    #define LF_LARGEST_SHARED_BLOCK 8
    #else
    #define LF_LARGEST_SHARED_BLOCK 65536
    #endif
    #ifdef __GLIBC__
    #include <malloc.h>
    static void lf_keep_freed_memory(void) {
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, 4 << 20);
        mallopt(M_TRIM_THRESHOLD, 16 << 20);
    }
    static void lf_give_back_freed_memory(void) { malloc_trim(0); }
    #else
    static void lf_keep_freed_memory(void) {}
    static void lf_give_back_freed_memory(void) {}
    #endif
    """
    const size_t LF_LARGEST_SHARED_BLOCK
    void lf_keep_freed_memory()
    void lf_give_back_freed_memory()


cdef extern from "Python.h":
    PyObject* PyBytes_FromStringAndSize(const char* data, Py_ssize_t size) except NULL
    char* PyBytes_AS_STRING(PyObject* owner)
    int _PyBytes_Resize(PyObject** owner, Py_ssize_t size) except -1


# The seeds are random, so that a log's author cannot choose values that collide.
cdef uint64_t[4] SEEDS = [int.from_bytes(os.urandom(8), "little") for _ in range(4)]


def keep_freed_memory():
    """Tell malloc to keep freed pages for the next batch, since getting one back costs a page fault."""
    lf_keep_freed_memory()


def release_freed_memory():
    """Return free heap pages to the system, so that the process shrinks after a burst."""
    lf_give_back_freed_memory()


cdef int out_of_memory() except -1 with gil:
    raise MemoryError


cdef int malformed() except -1 nogil:
    with gil:
        raise ValueError("the stored data is malformed")


cdef void* resize(void* memory, size_t size) except NULL nogil:
    cdef void* resized = realloc(memory, size or 1)
    if resized == NULL:
        out_of_memory()
    return resized


cdef int arena_grow(Arena* arena, size_t size) except -1 nogil:
    cdef size_t room = max(size + 8, min(arena.nbytes + 512, LF_LARGEST_SHARED_BLOCK))
    cdef void** block = <void**>resize(NULL, sizeof(void*) + room + PADDING)
    block[0] = arena.last_block
    arena.last_block = block
    arena.cursor = <char*>(block + 1)
    arena.room = room
    arena.nbytes += room
    return 0


cdef void arena_free(Arena* arena) noexcept nogil:
    cdef void** block
    while arena.last_block:
        block = <void**>arena.last_block
        arena.last_block = block[0]
        free(block)
    memset(arena, 0, sizeof(Arena))


cdef uint64_t hash_long_value(Slice text) noexcept nogil:
    cdef uint64_t even = SEEDS[0], odd = SEEDS[1]
    cdef uint64_t[4] words
    cdef size_t done = 0
    while done < text.size:
        memcpy(words, text.data + min(done, text.size - sizeof(words)), sizeof(words))
        even, odd = fold(words[0] ^ SEEDS[2], words[1] ^ even), fold(words[2] ^ SEEDS[3], words[3] ^ odd)
        done += sizeof(words)
    return fold(even ^ text.size, odd)


cdef LongValue* slot_for(const Arena* arena, Slice text, uint64_t hash) noexcept nogil:
    """The slot that holds `text`, or the empty one where it belongs."""
    cdef size_t index = hash
    cdef LongValue* slot
    while True:
        slot = &arena.long_values[index & (arena.long_value_slots - 1)]
        if not slot.text.data or (
            slot.hash == hash and slot.text.size == text.size and memcmp(slot.text.data, text.data, text.size) == 0
        ):
            return slot
        index += 1


cdef int grow_long_values(Arena* arena) except -1 nogil:
    cdef const LongValue* old = arena.long_values
    cdef size_t index, old_slots = arena.long_value_slots, slots = 2 * old_slots or 8
    arena.long_values = <LongValue*>memset(take(arena, slots * sizeof(LongValue)), 0, slots * sizeof(LongValue))
    arena.long_value_slots = slots
    for index in range(old_slots):
        if old[index].text.data:
            slot_for(arena, old[index].text, old[index].hash)[0] = old[index]
    return 0


cdef LongValue* find_long_value(Arena* arena, Slice text) except NULL nogil:
    """The arena's entry for a text of at least LONG_VALUE bytes.

    A new entry has no text. The caller sets that, to an equal one that lasts as long as the arena.
    """
    cdef uint64_t hash = hash_long_value(text)
    cdef LongValue* slot
    if 2 * arena.long_value_count >= arena.long_value_slots:
        grow_long_values(arena)
    slot = slot_for(arena, text, hash)
    if not slot.text.data:
        slot.hash, slot.number = hash, arena.long_value_count
        arena.long_value_count += 1
    return slot


cdef int keep_long_value(Arena* arena, Slice* text) except -1 nogil:
    cdef LongValue* known = find_long_value(arena, text[0])
    if not known.text.data:
        keep_copy(arena, text)
        known.text = text[0]
    text[0] = known.text
    return 0


cdef int buffer_grow(Buffer* buffer, size_t extra) except -1 nogil:
    cdef size_t capacity = max(buffer.size + extra + 1, 2 * buffer.capacity)
    if buffer.owner:
        with gil:
            _PyBytes_Resize(&buffer.owner, capacity + PADDING)
            buffer.data = PyBytes_AS_STRING(buffer.owner)
    else:
        buffer.data = <char*>resize(buffer.data, capacity + PADDING)
    buffer.capacity = capacity
    return 0


@cython.final
cdef class Scratch:
    """Owns a buffer, so that it is freed on every path."""

    def __dealloc__(self):
        free(self.buffer.data)


@cython.final
cdef class BytesBuilder:
    """A buffer that becomes a bytes object without being copied."""

    def __cinit__(self, size_t capacity):
        self.buffer.owner = PyBytes_FromStringAndSize(NULL, capacity + PADDING)
        self.buffer.data, self.buffer.capacity = PyBytes_AS_STRING(self.buffer.owner), capacity

    def __dealloc__(self):
        Py_XDECREF(self.buffer.owner)

    cdef bytes finish(self):
        """Return the bytes. Nothing may be written afterwards."""
        _PyBytes_Resize(&self.buffer.owner, self.buffer.size)
        return <bytes>self.buffer.owner
