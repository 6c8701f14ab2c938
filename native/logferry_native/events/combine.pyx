"""Cuts, concatenates and merges batches."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport qsort

from logferry_native.core.keys cimport Keys, add_key, name_of
from logferry_native.core.memory cimport Buffer, Scratch, reserve
from logferry_native.core.rows cimport Row, Rows, Store, add_row, grow_rows, make_room
from logferry_native.events.batch cimport Batch, derive, seal
from logferry_native.events.compact cimport add_copies

cdef enum:
    BUILDER_BLOCK_SIZE = 6 << 10


cdef bint translate_keys(Keys* keys, const Keys* theirs, uint32_t* ids) except -1 nogil:
    """Fill `ids` with our id for each of their keys. True if any differs from theirs."""
    cdef uint32_t key
    cdef bint differs = False
    for key in range(theirs.count):
        ids[key] = add_key(keys, name_of(theirs, key))
        differs |= ids[key] != key
    return differs


cdef int add_translated(Rows* rows, const Row* row, const uint32_t* ids) except -1 nogil:
    """Only the key ids change, so the row keeps its size, and its fields their marks."""
    cdef Row translated = row[0]
    cdef uint32_t index
    make_room(rows, row.count)
    for index in range(row.count):
        rows.fields[index] = row.fields[index]
        rows.fields[index].key = ids[row.fields[index].key]
    translated.fields = rows.fields
    if row.count:
        rows.fields += row.count
        rows.field_room -= row.count
    return add_row(rows, &translated)


cdef Store join(list batches):
    cdef Batch batch = batches[0]
    cdef Store store = derive(batch)
    cdef Scratch scratch = Scratch()
    cdef const Keys* translated = batch.keys
    cdef uint32_t* ids = NULL
    cdef bint differs = False
    cdef size_t index
    grow_rows(&store.rows, sum(map(len, batches)))
    for batch in batches:
        store.inherit(batch.store)
        with nogil:
            if batch.keys != translated:
                translated = batch.keys
                ids = <uint32_t*>reserve(&scratch.buffer, translated.count * sizeof(uint32_t))
                differs = translate_keys(&store.rows.keys, translated, ids)
            for index in range(batch.count):
                if differs:
                    add_translated(&store.rows, &batch.rows[index], ids)
                else:
                    add_row(&store.rows, &batch.rows[index])
    return store


cdef struct Ranked:
    uint64_t rank
    Row row


cdef int compare_ranks(const void* left, const void* right) noexcept nogil:
    return -1 if (<const Ranked*>left).rank < (<const Ranked*>right).rank else 1


cdef int sort_by_position(Rows* rows, Buffer* scratch) except -1 nogil:
    cdef Ranked* ranked
    cdef size_t index = 1
    while index < rows.count and rows.items[index - 1].meta.position <= rows.items[index].meta.position:
        index += 1
    if index >= rows.count:
        return 0
    ranked = <Ranked*>reserve(scratch, rows.count * sizeof(Ranked))
    for index in range(rows.count):
        ranked[index] = Ranked(<uint64_t>rows.items[index].meta.position << 32 | index, rows.items[index])
    qsort(ranked, rows.count, sizeof(Ranked), compare_ranks)
    for index in range(rows.count):
        rows.items[index] = ranked[index].row
    return 0


cdef list with_events(batches):
    return [batch for batch in batches if (<Batch?>batch) is not None and len(batch)]


def concat(batches):
    cdef list parts = with_events(batches)
    cdef Store store
    cdef size_t index
    if len(parts) < 2:
        return parts[0] if parts else Batch()
    store = join(parts)
    for index in range(store.rows.count):
        store.rows.items[index].meta.position = index
    return seal(store)


def merge(batches):
    cdef list parts = with_events(batches)
    cdef Scratch scratch = Scratch()
    cdef Store store
    if len(parts) < 2:
        return parts[0] if parts else Batch()
    store = join(parts)
    with nogil:
        sort_by_position(&store.rows, &scratch.buffer)
    return seal(store)


cdef bint is_in_order(Batch batch) noexcept:
    cdef size_t index
    for index in range(1, batch.count):
        if batch.rows[index - 1].meta.position > batch.rows[index].meta.position:
            return False
    return True


def cut(Batch batch not None, size_t count):
    cdef size_t start = 0, stop, number
    if count < 2 or not is_in_order(batch):
        return [batch]
    slices, count = [], min(count, batch.count)
    for number in range(1, count + 1):
        stop = max(start, batch.count * number // count)
        while stop < batch.count and batch.rows[stop - 1].meta.position == batch.rows[stop].meta.position:
            stop += 1
        if stop > start:
            slices.append(batch[start:stop])
        start = stop
    return slices or [batch]


def keeps_order(Batch made not None, Batch given not None):
    return not made.count or (
        given.count > 0
        and made.rows[0].meta.position >= given.rows[0].meta.position
        and made.rows[made.count - 1].meta.position <= given.rows[given.count - 1].meta.position
        and is_in_order(made)
    )


@cython.final
cdef class BatchBuilder:
    """It keeps the GIL, since it is meant for small batches."""

    cdef Store store
    cdef size_t nbytes

    def __cinit__(self):
        self.store = Store()

    def add(self, Batch batch not None):
        cdef Scratch scratch = Scratch()
        cdef Rows* rows = &self.store.rows
        cdef size_t index, hidden, first = rows.count, nbytes_before = self.nbytes
        if first + batch.count > rows.capacity:
            grow_rows(rows, first + max(batch.count, first // 2))
        # An arena's next block is as large as all before it, which leaves a third unused on average. There are
        # hundreds of builders at a time, so most of the size is hidden from it.
        hidden = rows.arena.nbytes - min(rows.arena.nbytes, <size_t>BUILDER_BLOCK_SIZE)
        rows.arena.nbytes -= hidden
        add_copies(rows, batch.rows, batch.count, batch.keys, &scratch.buffer)
        rows.arena.nbytes += hidden
        for index in range(first, rows.count):
            rows.items[index].meta.position = index
        self.nbytes = self.store.own_bytes()
        return self.nbytes - nbytes_before

    def finish(self):
        cdef Batch batch = seal(self.store)
        self.store, self.nbytes = Store(), 0
        return batch
