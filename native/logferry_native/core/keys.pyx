"""The table that turns a batch's field names into small numbers."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from logferry_native.core.memory cimport append_byte, arena_free, contents, fold, keep, resize
from logferry_native.core.text cimport is_utf8, write_json_string, write_repaired

import os

# The seeds are random, so that a log's author cannot choose names that collide.
cdef uint64_t SEED = int.from_bytes(os.urandom(8), "little")
cdef uint64_t MULTIPLIER = int.from_bytes(os.urandom(8), "little") | 1
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15ULL


cdef uint32_t hash_name(Slice name) noexcept nogil:
    cdef uint64_t state = fold(SEED ^ name.size, MULTIPLIER), word
    cdef size_t done = 0
    while done < name.size:
        word = 0
        memcpy(&word, name.data + done, min(<size_t>8, name.size - done))
        state = fold(state ^ word, MULTIPLIER)
        done += 8
    return <uint32_t>fold(state, GOLDEN_RATIO)


cdef uint32_t* bucket_for(const Keys* keys, Slice name, uint32_t hash) noexcept nogil:
    """The bucket that holds `name`, or the empty one where it belongs."""
    cdef uint32_t mask = 2 * keys.capacity - 1, index = hash & mask
    cdef const Key* key
    while keys.buckets[index]:
        key = &keys.items[keys.buckets[index] - 1]
        if key.hash == hash and key.name_size == name.size and memcmp(key.name, name.data, name.size) == 0:
            break
        index = (index + 1) & mask
    return &keys.buckets[index]


cdef int find_key(const Keys* keys, Slice name) noexcept nogil:
    """The name's id, or -1."""
    if not keys.count:
        return -1
    return <int>bucket_for(keys, name, hash_name(name))[0] - 1


cdef int set_capacity(Keys* keys, uint32_t capacity) except -1 nogil:
    cdef uint32_t key
    keys.items = <Key*>resize(keys.items, capacity * sizeof(Key))
    keys.buckets = <uint32_t*>resize(keys.buckets, 2 * <size_t>capacity * sizeof(uint32_t))
    keys.capacity = capacity
    memset(keys.buckets, 0, 2 * <size_t>capacity * sizeof(uint32_t))
    for key in range(keys.count):
        bucket_for(keys, name_of(keys, key), keys.items[key].hash)[0] = key + 1
    return 0


cdef int add_key(Keys* keys, Slice name) except -1 nogil:
    """Return the name's id, adding the name if it is new."""
    cdef uint32_t hash = hash_name(name)
    cdef uint32_t* bucket
    cdef Slice label
    if keys.count == keys.capacity:
        set_capacity(keys, 2 * keys.capacity or 16)
    bucket = bucket_for(keys, name, hash)
    if bucket[0]:
        return bucket[0] - 1
    if not is_utf8(name):  # Invalid names that are repaired to the same text must share a key.
        keys.scratch.size = 0
        write_repaired(&keys.scratch, name)
        return add_key(keys, contents(&keys.scratch))

    keep(&keys.names, &name)
    keys.scratch.size = 0
    append_byte(&keys.scratch, c',')
    write_json_string(&keys.scratch, name)
    append_byte(&keys.scratch, c':')
    label = contents(&keys.scratch)
    keep(&keys.names, &label)
    keys.items[keys.count] = Key(name.data, label.data, name.size, label.size, hash, 0, 0, 0)
    keys.count += 1
    bucket[0] = keys.count
    return keys.count - 1


cdef int copy_keys(Keys* keys, const Keys* original) except -1 nogil:
    """Fill an empty table, keeping the ids. The names stay in the original's arena."""
    cdef uint32_t key
    cdef size_t bucket_bytes = 2 * <size_t>original.capacity * sizeof(uint32_t)
    if not original.count:
        return 0
    keys.items = <Key*>resize(NULL, original.capacity * sizeof(Key))
    keys.buckets = <uint32_t*>memcpy(resize(NULL, bucket_bytes), original.buckets, bucket_bytes)
    keys.count, keys.capacity = original.count, original.capacity
    for key in range(keys.count):
        keys.items[key] = original.items[key]
        keys.items[key].last_row = 0
    return 0


cdef void free_keys(Keys* keys) noexcept nogil:
    free(keys.items)
    free(keys.buckets)
    free(keys.scratch.data)
    arena_free(&keys.names)
