"""Sorts a batch's events into destinations: by their values, by their log, by a hash, or by a range of hash keys."""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from logferry_native.core.keys cimport add_key, name_of
from logferry_native.core.memory cimport Buffer, Scratch, Slice, append, append_byte, contents, is_same, reserve, view
from logferry_native.core.rows cimport JSON_NULL, Field, Row, Store, branch_off, find_field, grow_rows, value_of
from logferry_native.events.batch cimport Batch, pick_from, seal

from logferry_native.events.origin import Origin

cdef uint64_t P1 = 0x9E3779B185EBCA87ULL, P2 = 0xC2B2AE3D27D4EB4FULL, P3 = 0x165667B19E3779F9ULL
cdef uint64_t P4 = 0x85EBCA77C2B2AE63ULL, P5 = 0x27D4EB2F165667C5ULL

cdef enum:
    SLOT_BITS = 16
    MAX_SHARDS = 4096


cdef inline uint64_t rotate(uint64_t word, int bits) noexcept nogil:
    return word << bits | word >> (64 - bits)


cdef inline uint64_t word_at(const char* at, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, at, size)
    return word


cdef inline uint64_t stir(uint64_t lane, uint64_t word) noexcept nogil:
    return rotate(lane + word * P2, 31) * P1


cdef inline uint64_t xxh64(Slice text) noexcept nogil:
    """XXH64 with seed 0. The xxhash package has no C interface."""
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef uint64_t[4] lanes
    cdef uint64_t state = P5
    cdef int lane
    if text.size >= 32:
        lanes[0], lanes[1], lanes[2], lanes[3] = P1 + P2, P2, 0, 0 - P1
        while end - at >= 32:
            for lane in range(4):
                lanes[lane] = stir(lanes[lane], word_at(at + 8 * lane, 8))
            at += 32
        state = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18)
        for lane in range(4):
            state = (state ^ stir(0, lanes[lane])) * P1 + P4
    state += text.size
    while end - at >= 8:
        state, at = rotate(state ^ stir(0, word_at(at, 8)), 27) * P1 + P4, at + 8
    if end - at >= 4:
        state, at = rotate(state ^ word_at(at, 4) * P1, 23) * P2 + P3, at + 4
    while at < end:
        state, at = rotate(state ^ <uint8_t>at[0] * P5, 11) * P1, at + 1
    state = (state ^ state >> 33) * P2
    state = (state ^ state >> 29) * P3
    return state ^ state >> 32


def hash_key(bytes key not None):
    return xxh64(view(key))


cdef list split(Batch batch, const uint32_t* groups, size_t group_count):
    """A batch for each group, or None if it is empty."""
    cdef Scratch scratch = Scratch()
    cdef size_t* starts = <size_t*>reserve(&scratch.buffer, (group_count + 1) * sizeof(size_t))
    cdef Store store = pick_from(batch)
    cdef Batch part
    cdef size_t index, start = 0
    with nogil:
        grow_rows(&store.rows, batch.count)
        store.rows.count = batch.count
        memset(starts, 0, (group_count + 1) * sizeof(size_t))
        for index in range(batch.count):
            starts[groups[index] + 1] += 1
        for index in range(group_count):
            starts[index + 1] += starts[index]
        for index in range(batch.count):
            store.rows.items[starts[groups[index]]] = batch.rows[index]
            starts[groups[index]] += 1
    parts = [None] * <Py_ssize_t>group_count
    for index in range(group_count):
        if starts[index] > start:
            parts[index] = part = seal(store)
            part.rows, part.count, start = &store.rows.items[start], starts[index] - start, starts[index]
    return parts


cdef inline uint32_t* room_for_groups(Scratch scratch, Batch batch) except NULL:
    return <uint32_t*>reserve(&scratch.buffer, batch.count * sizeof(uint32_t))


cdef inline bint agree(const Row* this, const Row* that, const int* keys, size_t count) noexcept nogil:
    cdef const Field* a
    cdef const Field* b
    cdef size_t index
    for index in range(count):
        a, b = find_field(this, keys[index]), find_field(that, keys[index])
        if a != b and not (a and b and a.kind == b.kind and is_same(value_of(a).text, value_of(b).text)):
            return False
    return True


cdef inline int append_nibbles(Buffer* buffer, Slice text) except -1 nogil:
    cdef char* to = reserve(buffer, 2 * text.size)
    cdef size_t index
    for index in range(text.size):
        to[2 * index], to[2 * index + 1] = c'a' + (<uint8_t>text.data[index] >> 4), c'a' + (text.data[index] & 15)
    buffer.size += 2 * text.size
    return 0


def group_by(Batch batch not None, Batch values not None, fields):
    cdef Scratch scratch = Scratch(), bound = Scratch(), joined = Scratch()
    cdef uint32_t* groups = room_for_groups(scratch, batch)
    cdef Store seen = Store()
    cdef const Field* field
    cdef size_t index, column, known
    cdef int key
    if values.count != batch.count:
        raise ValueError("there is one row of values for each event")
    for name in fields:
        key = values.key_of(name)
        append(&bound.buffer, &key, sizeof(key))
    firsts = []
    with nogil:
        for index in range(batch.count):
            if index and agree(
                &values.rows[index], &values.rows[index - 1], <int*>bound.buffer.data, bound.buffer.size // sizeof(int)
            ):
                groups[index] = groups[index - 1]
                continue
            joined.buffer.size = 0
            append_byte(&joined.buffer, c' ')
            for column in range(bound.buffer.size // sizeof(int)):
                field = find_field(&values.rows[index], (<int*>bound.buffer.data)[column])
                append_byte(&joined.buffer, c'0' + field.kind if field else c'-')
                # Encoded as ASCII, since add_key would repair invalid UTF-8 and so merge groups.
                if field:
                    append_nibbles(&joined.buffer, value_of(field).text)
            known = seen.keys.count
            groups[index] = add_key(&seen.rows.keys, contents(&joined.buffer))
            if groups[index] == known:
                with gil:
                    firsts.append(index)
    return values.take(firsts), split(batch, groups, seen.keys.count)


def log_key(str name not None):
    return next(iter(group_by_log(Batch([{}], [Origin(bytes(16), 0, name, 0)]))))


def group_by_log(Batch batch not None):
    cdef Scratch scratch = Scratch()
    cdef uint32_t* groups = room_for_groups(scratch, batch)
    cdef Store seen = Store()
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            if index and batch.rows[index].meta.stream == batch.rows[index - 1].meta.stream:
                groups[index] = groups[index - 1]
            else:
                groups[index] = add_key(&seen.rows.keys, batch.rows[index].meta.stream.name)
    parts = split(batch, groups, seen.keys.count) if seen.keys.count != 1 else [batch]
    return {xxh64(name_of(seen.keys, index)) >> 1 | 1: parts[index] for index in range(seen.keys.count)}


@cython.final
cdef class HashRouter:
    cdef uint16_t[1 << SLOT_BITS] owners
    cdef size_t count

    def __cinit__(self, names):
        cdef Scratch scratch = Scratch()
        cdef uint64_t* best = <uint64_t*>reserve(&scratch.buffer, sizeof(uint64_t) << SLOT_BITS)
        cdef uint64_t seed, score
        cdef size_t slot, shard
        self.count = len(names)
        if not 0 < self.count <= MAX_SHARDS:
            raise ValueError(f"there are 1 to {MAX_SHARDS} shards")
        memset(best, 0, sizeof(uint64_t) << SLOT_BITS)
        for shard in range(self.count):
            seed = hash_key(names[shard].encode())
            for slot in range(1 << SLOT_BITS):
                score = branch_off(seed, slot)
                if score > best[slot]:
                    best[slot], self.owners[slot] = score, shard

    def split(self, Batch batch not None, Batch values not None, str field not None):
        cdef Scratch scratch = Scratch()
        cdef uint32_t* groups = room_for_groups(scratch, batch)
        cdef int key = values.key_of(field)
        cdef const Field* found
        cdef size_t index
        if values.count != batch.count:
            raise ValueError("there is one row of values for each event")
        with nogil:
            for index in range(batch.count):
                found = find_field(&values.rows[index], key)
                groups[index] = self.count
                if found and found.kind != JSON_NULL:
                    groups[index] = self.owners[xxh64(value_of(found).text) >> (64 - SLOT_BITS)]
        return split(batch, groups, self.count + 1)


cdef struct HashKey:
    uint64_t high, low


cdef uint8_t[256] NIBBLES  # The value of each hex digit, and 16 for any other byte.
for _byte in range(256):
    NIBBLES[_byte] = int(chr(_byte), 16) if chr(_byte) in "0123456789abcdefABCDEF" else 16


cdef inline bint read_hash_key(Slice text, HashKey* key) noexcept nogil:
    """Read up to 32 hex digits. A shorter key is padded with zeros on the right."""
    cdef char[32] digits
    cdef uint8_t seen = 0, high, low
    cdef const char* at = text.data
    cdef int index
    if not 0 < text.size <= 32:
        return False
    if text.size < 32:
        at = <const char*>memcpy(memset(digits, c'0', 32), text.data, text.size)
    key.high = key.low = 0
    for index in range(16):
        high, low = NIBBLES[<uint8_t>at[index]], NIBBLES[<uint8_t>at[16 + index]]
        key.high, key.low, seen = key.high << 4 | high, key.low << 4 | low, seen | high | low
    return seen < 16


@cython.final
cdef class RangeRouter:
    cdef Scratch begins
    cdef size_t count

    def __cinit__(self, begins):
        cdef HashKey key
        self.begins, self.count = Scratch(), len(begins)
        for begin in begins:
            encoded = begin.encode()
            if not read_hash_key(view(encoded), &key):
                raise ValueError(f"{begin!r} is not a hash key")
            append(&self.begins.buffer, &key, sizeof(key))
        if not self.count:
            raise ValueError("there is no shard")

    def split(self, Batch batch not None, str field not None):
        cdef Scratch scratch = Scratch()
        cdef uint32_t* groups = room_for_groups(scratch, batch)
        cdef const HashKey* begins = <const HashKey*>self.begins.buffer.data
        cdef int field_key = batch.key_of(field)
        cdef const Field* found
        cdef const HashKey* middle
        cdef size_t index, first, size
        cdef HashKey key
        with nogil:
            for index in range(batch.count):
                found = find_field(&batch.rows[index], field_key)
                if not found or found.kind == JSON_NULL:
                    groups[index] = self.count
                elif not read_hash_key(value_of(found).text, &key):
                    groups[index] = self.count + 1
                else:
                    first, size = 0, self.count
                    # A binary search without branches, since random keys defeat branch prediction.
                    while size > 1:
                        middle = &begins[first + size // 2]
                        first += size // 2 * ((middle.high < key.high) | ((middle.high == key.high) & (middle.low <= key.low)))
                        size -= size // 2
                    groups[index] = first
        return split(batch, groups, self.count + 2)
