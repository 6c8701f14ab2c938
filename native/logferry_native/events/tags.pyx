"""Tags a batch's events with a branch, a number or an input port, which the events made from them keep."""

from libc.stdint cimport uint32_t, uint64_t

from logferry_native.core.rows cimport (
    Store, add_row, branch_off, event_number_of, grow_rows, input_port_of, set_event_number, set_input_port,
)
from logferry_native.events.batch cimport Batch, pick_from, seal


cdef Store pick_all(Batch batch):
    """The same events in rows of their own, so that their metadata can be changed."""
    cdef Store store = pick_from(batch)
    cdef size_t index
    with nogil:
        grow_rows(&store.rows, batch.count)
        for index in range(batch.count):
            add_row(&store.rows, &batch.rows[index])
    return store


def branch(Batch batch not None, uint64_t way):
    cdef Store store = pick_all(batch)
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            store.rows.items[index].meta.branch = branch_off(batch.rows[index].meta.branch, way)
    return seal(store)


def number_events(Batch batch not None):
    cdef Store store = pick_all(batch)
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            set_event_number(&store.rows.items[index], index)
    return seal(store)


def event_numbers(Batch batch not None):
    return [event_number_of(&batch.rows[index]) for index in range(batch.count)]


def count_event_numbers(batches, size_t limit):
    cdef bytearray seen = bytearray(limit)
    cdef char* flags = seen
    cdef Batch batch
    cdef size_t index
    for each in batches:
        batch = <Batch?>each
        for index in range(batch.count):
            if event_number_of(&batch.rows[index]) < limit:
                flags[event_number_of(&batch.rows[index])] = True
    return seen.count(1)


def with_input_port(Batch batch not None, uint32_t port):
    cdef Store store = pick_all(batch)
    cdef size_t index
    with nogil:
        for index in range(batch.count):
            set_input_port(&store.rows.items[index], port)
    return seal(store)


def input_ports(Batch batch not None):
    return [input_port_of(&batch.rows[index]) for index in range(batch.count)]
