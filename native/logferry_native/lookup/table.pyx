"""A lookup's hash table, with a heap of deadlines so that expiry scans nothing.

A pointer to an entry lasts until the table's next change. Keys and values that are passed in must
not point into the table.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from logferry_native.core.memory cimport aligned, append, reserve, resize

import os


cdef extern from "Python.h":
    ctypedef struct PyHash_FuncDef:
        Py_hash_t (*hash)(const void* data, Py_ssize_t size) noexcept nogil
    PyHash_FuncDef* PyHash_GetFuncDef()

cdef enum:
    SALT_SIZE = 16
    MIN_SLOTS = 16

# Python's SipHash, with a salt of our own since PYTHONHASHSEED may have made its key public.
cdef PyHash_FuncDef* SIPHASH = PyHash_GetFuncDef()
cdef bytes SALT = os.urandom(SALT_SIZE)


cdef inline size_t size_of(Table table, const Entry* entry) noexcept nogil:
    return aligned(sizeof(Entry) + (sizeof(Timing) if table.timed else 0) + entry.key_size + <size_t>entry.value_size)


cdef inline uint32_t* heap_of(Table table) noexcept nogil:
    return <uint32_t*>table.heap.data


cdef inline bint expires_before(Table table, uint32_t left, uint32_t right) noexcept nogil:
    cdef const Timing* a = timing_of(entry_at(table, left))
    cdef const Timing* b = timing_of(entry_at(table, right))
    return a.touched < b.touched or (a.touched == b.touched and a.serial < b.serial)


cdef inline void place(Table table, size_t index, uint32_t reference) noexcept nogil:
    heap_of(table)[index] = reference
    timing_of(entry_at(table, reference)).heap_index = index


cdef inline void count_prefix(Table table, Slice key, int change) noexcept nogil:
    if key.size and <uint8_t>key.data[key.size - 1] <= 128:
        table.prefix_lengths[<uint8_t>key.data[key.size - 1]] += change


cdef int too_large() except -1 with gil:
    raise MemoryError("a lookup table holds at most 32 GiB")


@cython.final
cdef class Table:
    def __cinit__(self, bint timed=False):
        self.timed = timed
        append(&self.salted, <const char*>SALT, SALT_SIZE)
        self.clear()

    def __dealloc__(self):
        free(self.entries.data)
        free(self.slots)
        free(self.heap.data)
        free(self.salted.data)

    def __len__(self):
        return self.count

    @property
    def nbytes(self):
        return self.entries.size + self.slot_count * sizeof(Slot) + self.heap.size

    cdef int clear(self) except -1 nogil:
        free(self.entries.data)
        memset(&self.entries, 0, sizeof(Buffer))
        memset(self.prefix_lengths, 0, sizeof(self.prefix_lengths))
        reserve(&self.entries, UNIT)
        self.entries.size = UNIT  # Reference 0 means an empty slot, so no entry may start there.
        self.garbage = self.count = self.heap.size = self.slot_count = 0
        return self.rebuild(MIN_SLOTS)

    cdef Table copy(self):
        cdef Table twin = Table(self.timed)
        twin.entries.size = 0
        append(&twin.entries, self.entries.data, self.entries.size)
        append(&twin.heap, self.heap.data, self.heap.size)
        twin.slots = <Slot*>resize(twin.slots, self.slot_count * sizeof(Slot))
        memcpy(twin.slots, self.slots, self.slot_count * sizeof(Slot))
        memcpy(twin.prefix_lengths, self.prefix_lengths, sizeof(self.prefix_lengths))
        twin.slot_count, twin.count, twin.garbage = self.slot_count, self.count, self.garbage
        return twin

    cdef int64_t hash_of(self, Slice key) except -1 nogil:
        self.salted.size = SALT_SIZE
        append(&self.salted, key.data, key.size)
        return <uint32_t>SIPHASH.hash(self.salted.data, self.salted.size)

    cdef Slot* slot_for(self, Slice key, int64_t hash=UNHASHED) except NULL nogil:
        """The key's slot, or the empty one where it belongs, with its hash filled in."""
        cdef size_t index, mask = self.slot_count - 1
        cdef Slice other
        if hash == UNHASHED:
            hash = self.hash_of(key)
        index = hash & mask
        while self.slots[index].entry:
            if self.slots[index].hash == hash:
                other = key_of(self, entry_at(self, self.slots[index].entry))
                if other.size == key.size and memcmp(other.data, key.data, key.size) == 0:
                    return &self.slots[index]
            index = (index + 1) & mask
        self.slots[index].hash = hash
        return &self.slots[index]

    cdef Entry* find(self, Slice key, int64_t hash=UNHASHED) except? NULL nogil:
        cdef uint32_t reference = self.slot_for(key, hash).entry
        return entry_at(self, reference) if reference else NULL

    cdef int put(self, Slice key, Slice value, const Timing* timing) except -1 nogil:
        cdef Entry header = Entry(key.size, value.size)
        cdef size_t size = size_of(self, &header), heap_index = self.count
        cdef Entry* entry
        cdef Slot* slot
        if 4 * (self.count + 1) > 3 * self.slot_count:
            self.rebuild(2 * self.slot_count)
        if 2 * self.garbage > self.entries.size + 65536:
            self.compact()
        if (self.entries.size + size) // UNIT > UINT32_MAX:
            too_large()
        reserve(&self.entries, size)
        reserve(&self.heap, sizeof(uint32_t))
        slot = self.slot_for(key)
        if not slot.entry:
            self.count += 1
            self.heap.size = self.count * sizeof(uint32_t) if self.timed else 0
            count_prefix(self, key, 1)
        elif self.timed:
            heap_index = timing_of(entry_at(self, slot.entry)).heap_index
        if not slot.entry or size_of(self, entry_at(self, slot.entry)) != size:
            self.garbage += size_of(self, entry_at(self, slot.entry)) if slot.entry else 0
            slot.entry = self.entries.size // UNIT
            self.entries.size += size
        entry = entry_at(self, slot.entry)
        entry[0] = header
        memcpy(<char*>key_of(self, entry).data, key.data, key.size)
        if value.size:
            memcpy(<char*>stored_value(self, entry).data, value.data, value.size)
        if self.timed:
            timing_of(entry)[0] = timing[0]
            place(self, heap_index, slot.entry)
            self.sift(heap_index)
        return 0

    cdef int remove(self, Slice key) except -1 nogil:
        cdef Slot* slot = self.slot_for(key)
        cdef size_t mask = self.slot_count - 1, gap = slot - self.slots, index
        if not slot.entry:
            return 0
        self.garbage += size_of(self, entry_at(self, slot.entry))
        self.count -= 1
        count_prefix(self, key, -1)
        if self.timed:
            index = timing_of(entry_at(self, slot.entry)).heap_index
            self.heap.size -= sizeof(uint32_t)
            if index < self.count:
                place(self, index, heap_of(self)[self.count])
                self.sift(index)
        # Shift back the entries that collided past this slot, so that no probe stops at the gap.
        index = (gap + 1) & mask
        while self.slots[index].entry:
            if (index - self.slots[index].hash) & mask >= (index - gap) & mask:
                self.slots[gap], gap = self.slots[index], index
            index = (index + 1) & mask
        self.slots[gap].entry = 0
        return 0

    cdef void touch(self, Entry* entry, int64_t touched) noexcept nogil:
        timing_of(entry).touched = touched
        self.sift(timing_of(entry).heap_index)

    cdef Entry* oldest(self) noexcept nogil:
        return entry_at(self, heap_of(self)[0]) if self.heap.size else NULL

    cdef void sift(self, size_t index) noexcept nogil:
        cdef uint32_t* heap = heap_of(self)
        cdef uint32_t moving = heap[index]
        cdef size_t child
        while index and expires_before(self, moving, heap[(index - 1) // 2]):
            place(self, index, heap[(index - 1) // 2])
            index = (index - 1) // 2
        while 2 * index + 1 < self.count:
            child = 2 * index + 1
            child += child + 1 < self.count and expires_before(self, heap[child + 1], heap[child])
            if not expires_before(self, heap[child], moving):
                break
            place(self, index, heap[child])
            index = child
        place(self, index, moving)

    cdef int rebuild(self, size_t slot_count) except -1 nogil:
        cdef Slot* slots = <Slot*>memset(resize(NULL, slot_count * sizeof(Slot)), 0, slot_count * sizeof(Slot))
        cdef size_t old, index
        for old in range(self.slot_count):
            if self.slots[old].entry:
                index = self.slots[old].hash & (slot_count - 1)
                while slots[index].entry:
                    index = (index + 1) & (slot_count - 1)
                slots[index] = self.slots[old]
        free(self.slots)
        self.slots, self.slot_count = slots, slot_count
        return 0

    cdef int compact(self) except -1 nogil:
        cdef Buffer live
        cdef Entry* entry
        cdef size_t index
        memset(&live, 0, sizeof(live))
        reserve(&live, self.entries.size - self.garbage)
        live.size = UNIT
        for index in range(self.slot_count):
            if self.slots[index].entry:
                entry = entry_at(self, self.slots[index].entry)
                self.slots[index].entry = live.size // UNIT
                if self.timed:
                    heap_of(self)[timing_of(entry).heap_index] = self.slots[index].entry
                append(&live, entry, size_of(self, entry))
        free(self.entries.data)
        self.entries, self.garbage = live, 0
        return 0
