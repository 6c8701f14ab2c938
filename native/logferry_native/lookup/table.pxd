# The memory layout of a lookup's hash table.

from libc.stdint cimport int64_t, uint32_t

from logferry_native.core.memory cimport Buffer, Slice, between

cdef enum:
    UNIT = 8  # entries are aligned to this, and referred to by their offset in such units
    UNHASHED = -1


cdef struct Entry:  # A header. A Timing follows it if the table is timed, then the key, then the value.
    uint32_t key_size
    uint32_t value_size  # 0 for a tombstone


cdef struct Timing:
    int64_t written
    int64_t touched
    int64_t serial  # The order of insertion, which breaks ties in expiry.
    size_t heap_index


cdef struct Slot:
    uint32_t hash
    uint32_t entry  # 0 if the slot is empty


cdef class Table:
    cdef bint timed
    cdef Buffer entries
    cdef size_t garbage  # bytes of `entries` that no slot refers to
    cdef Slot* slots
    cdef size_t slot_count
    cdef size_t count
    cdef Buffer heap  # A min-heap of entry references, with the next to expire first.
    cdef Buffer salted
    # How many keys end in each byte. A network's key ends in its prefix length.
    cdef size_t[129] prefix_lengths

    cdef int64_t hash_of(self, Slice key) except -1 nogil
    cdef Slot* slot_for(self, Slice key, int64_t hash=*) except NULL nogil
    cdef Entry* find(self, Slice key, int64_t hash=*) except? NULL nogil
    cdef int put(self, Slice key, Slice value, const Timing* timing) except -1 nogil
    cdef int remove(self, Slice key) except -1 nogil
    cdef int clear(self) except -1 nogil
    cdef void touch(self, Entry* entry, int64_t touched) noexcept nogil
    cdef Entry* oldest(self) noexcept nogil
    cdef Table copy(self)
    cdef int rebuild(self, size_t slot_count) except -1 nogil
    cdef int compact(self) except -1 nogil
    cdef void sift(self, size_t index) noexcept nogil


cdef inline Entry* entry_at(Table table, uint32_t reference) noexcept nogil:
    return <Entry*>(table.entries.data + <size_t>reference * UNIT)


cdef inline Timing* timing_of(Entry* entry) noexcept nogil:
    return <Timing*>(entry + 1)


cdef inline Slice key_of(Table table, const Entry* entry) noexcept nogil:
    cdef const char* start = <const char*>(entry + 1) + (sizeof(Timing) if table.timed else 0)
    return between(start, start + entry.key_size)


cdef inline Slice stored_value(Table table, const Entry* entry) noexcept nogil:
    cdef const char* start = key_of(table, entry).data + entry.key_size
    return between(start, start + entry.value_size)
