# The table that gives each field name in a batch a small integer id, called its key.

from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Arena, Buffer, Slice, append, between, contents
from logferry_native.core.scan cimport equal_padded


cdef struct Key:
    const char* name  # valid UTF-8
    const char* label  # the name as the encoder writes it: ,"name":
    uint32_t name_size
    uint32_t label_size
    uint32_t hash
    uint32_t next_key_id  # The key that followed this one last time; next_key tries it first.
    uint32_t last_row  # Equals Rows.serial if the row under construction has this key.
    uint32_t slot  # The index of that field in the row under construction.


cdef struct Keys:  # a batch's field names; a key's id is its index
    Key* items
    uint32_t count
    uint32_t capacity
    # A hash table of 2 * capacity buckets. Each holds an id plus one, or zero if it is empty.
    uint32_t* buckets
    uint32_t latest
    Arena names
    Buffer scratch


cdef int find_key(const Keys* keys, Slice name) noexcept nogil
cdef int add_key(Keys* keys, Slice name) except -1 nogil
cdef int copy_keys(Keys* keys, const Keys* original) except -1 nogil
cdef void free_keys(Keys* keys) noexcept nogil


cdef inline Slice name_of(const Keys* keys, uint32_t key) noexcept nogil:
    return between(keys.items[key].name, keys.items[key].name + keys.items[key].name_size)


cdef inline int next_key(Keys* keys, Slice name) except -1 nogil:
    """Like add_key, for a padded name.

    Lines mostly repeat their key order, so a guess usually saves the hash.
    """
    cdef uint32_t key = 0
    if keys.count:
        key = keys.items[keys.latest].next_key_id
        if keys.items[key].name_size == name.size and equal_padded(keys.items[key].name, name.data, name.size):
            keys.latest = key
            return key
    key = add_key(keys, name)
    keys.items[keys.latest].next_key_id = key
    keys.latest = key
    return key


cdef inline int prefixed_key(Keys* keys, Slice prefix, Slice name, Buffer* scratch) except -1 nogil:
    if prefix.size:
        scratch.size = 0
        append(scratch, prefix.data, prefix.size)
        append(scratch, name.data, name.size)
        name = contents(scratch)
    return next_key(keys, name)
