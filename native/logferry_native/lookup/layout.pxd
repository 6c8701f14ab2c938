# Maps an event's fields to a lookup table's keys and values.

from libc.stdint cimport int64_t

from logferry_native.core.memory cimport Arena, Buffer, Scratch, Slice
from logferry_native.core.rows cimport Row, Store, Value
from logferry_native.events.batch cimport Batch
from logferry_native.lookup.table cimport Entry, Table

cdef enum Fault:
    NO_FAULT
    NO_KEY
    NESTED_KEY
    NOT_A_NETWORK
    NO_VALUE
    BAD_TIME
    FUTURE_TIME
    TABLE_FULL
    SECOND_BEGIN
    STRAY_END
    FAULTY_TRANSACTION
    TWO_VALUES


cdef class Columns:
    cdef list names
    cdef Scratch bound
    cdef const int* keys
    cdef size_t count
    cdef int bind(self, Store store) except -1


cdef class Layout:
    cdef Columns row_keys, row_values
    cdef readonly bint networks
    cdef readonly bint saw_network
    cdef Scratch key, value
    cdef int read_row_key(self, const Row* row) except -1 nogil
    cdef int read_values(self, const Row* row) except -1 nogil
    cdef int read_key(self, const Row* row, Columns columns) except -1 nogil
    cdef Entry* probe(self, Table table, int64_t hash) except? NULL nogil
    cdef int describe_key(self, Slice key, Arena* arena, Buffer* scratch, Value* out) except -1 nogil
    cdef int describe_values(self, Slice stored, Store store, Buffer* scratch, Value* out) except -1 nogil


cdef int next_value(Slice* stored, Arena* arena, Value* value) except -1 nogil
