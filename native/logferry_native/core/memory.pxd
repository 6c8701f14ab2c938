# Slices, arenas and growable buffers.
#
# A zeroed Arena or Buffer is valid and empty. Both keep scan.PADDING spare bytes after their end, so that
# vector code may overrun. Text that has such bytes after it is called "padded".

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy


cdef extern from *:
    """
    static inline uint64_t lf_fold(uint64_t a, uint64_t b) {
        unsigned __int128 product = (unsigned __int128)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t fold "lf_fold" (uint64_t a, uint64_t b) nogil

cdef enum:
    # From this size on, a value that many events have is stored once. The spool's format depends on the number.
    LONG_VALUE = 1024


cdef struct Slice:
    const char* data
    size_t size


cdef struct LongValue:
    Slice text
    uint64_t hash
    size_t number  # How many other long values the arena had met before this one.


cdef struct Arena:  # Its allocations never move, and are freed all at once.
    void* last_block
    char* cursor
    size_t room
    size_t nbytes
    LongValue* long_values  # A hash table, at most half full.
    size_t long_value_count
    size_t long_value_slots


cdef struct Buffer:  # Its data may move when it grows.
    char* data
    size_t size
    size_t capacity
    PyObject* owner  # In a BytesBuilder, the bytes object that `data` lies in; otherwise NULL.


cdef class Scratch:
    cdef Buffer buffer


cdef class BytesBuilder:
    cdef Buffer buffer
    cdef bytes finish(self)


cdef int malformed() except -1 nogil
cdef void* resize(void* memory, size_t size) except NULL nogil
cdef int arena_grow(Arena* arena, size_t size) except -1 nogil
cdef void arena_free(Arena* arena) noexcept nogil
cdef LongValue* find_long_value(Arena* arena, Slice text) except NULL nogil
cdef int keep_long_value(Arena* arena, Slice* text) except -1 nogil
cdef int buffer_grow(Buffer* buffer, size_t extra) except -1 nogil


cdef inline Slice between(const char* start, const char* end) noexcept nogil:
    cdef Slice part
    part.data = start
    part.size = end - start
    return part


cdef inline bint is_same(Slice a, Slice b) noexcept nogil:
    return a.size == b.size and (not a.size or memcmp(a.data, b.data, a.size) == 0)


cdef inline Slice view(bytes data) noexcept:
    """A slice of `data`. It is not padded, and is valid only while `data` lives."""
    cdef const char* start = data
    return between(start, start + len(data))


cdef inline size_t aligned(size_t size) noexcept nogil:
    return (size + 7) & ~(<size_t>7)


cdef inline char* take(Arena* arena, size_t size) except NULL nogil:
    """Allocate `size` padded bytes from the arena."""
    size = aligned(size)
    if size >= arena.room:
        arena_grow(arena, size)
    arena.cursor += size
    arena.room -= size
    return arena.cursor - size


cdef inline int keep_copy(Arena* arena, Slice* text) except -1 nogil:
    """Copy `text` into the arena, and point it at the copy."""
    cdef char* copy = take(arena, text.size)
    if text.size:
        memcpy(copy, text.data, text.size)
    text.data = copy
    return 0


cdef inline int keep(Arena* arena, Slice* text) except -1 nogil:
    """Like keep_copy, but equal long values share one copy, so never write to it."""
    return keep_copy(arena, text) if text.size < LONG_VALUE else keep_long_value(arena, text)


cdef inline char* reserve(Buffer* buffer, size_t extra) except NULL nogil:
    """Where `extra` more bytes may be written. The caller adds what it wrote to `size`."""
    if buffer.size + extra >= buffer.capacity:
        buffer_grow(buffer, extra)
    return buffer.data + buffer.size


cdef inline int append(Buffer* buffer, const void* data, size_t size) except -1 nogil:
    cdef char* to = reserve(buffer, size)
    if size:
        memcpy(to, data, size)
    buffer.size += size
    return 0


cdef inline int append_byte(Buffer* buffer, char byte) except -1 nogil:
    reserve(buffer, 1)[0] = byte
    buffer.size += 1
    return 0


cdef inline Slice contents(const Buffer* buffer) noexcept nogil:
    cdef Slice part
    part.data = buffer.data
    part.size = buffer.size
    return part


cdef inline bytes to_bytes(Slice part):
    return part.data[:part.size] if part.size else b""
