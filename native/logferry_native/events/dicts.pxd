# Turns many rows into dicts, and many dicts into rows. objects.pxd converts one value at a time.

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from logferry_native.core.memory cimport Buffer
from logferry_native.core.rows cimport Field, Row, Rows, Store

cdef enum:  # Each is a power of two.
    CACHED_KEYS = 32  # Further keys share the entries of these.
    VALUES_PER_KEY = 16
    ADDRESS_SLOTS = 1024
    NAME_SLOTS = 256
    TEMPLATE_SLOTS = 64


cdef struct CachedValue:
    uint64_t tag  # The field's tag_of.
    PyObject* item  # Owned, so no other object can get its address. NULL if the entry is empty.
    Field field  # What `item` was made from, and would be converted back to.


cdef struct CachedName:
    PyObject* name
    uint32_t key


@cython.final
cdef class DictTemplate:
    cdef dict event
    cdef Buffer members  # A Member for each field.
    cdef uint32_t count


@cython.final
cdef class DictMaker:
    cdef Store store
    cdef list names  # The store's keys as str, or None where one was not needed yet.
    cdef list templates  # By a hash of the key sequence.
    cdef DictTemplate latest
    cdef CachedValue[CACHED_KEYS * VALUES_PER_KEY] values
    cdef uint16_t[ADDRESS_SLOTS] by_address  # For a hash of an object's address, where in `values` it may be.
    cdef dict make(self, const Row* row)
    cdef DictTemplate template_for(self, const Row* row)


@cython.final
cdef class RowMaker:
    cdef Store store
    cdef DictMaker source
    cdef CachedName[NAME_SLOTS] keys  # A hash table by the name's address, at most half full.
    cdef list names  # Keeps the names in `keys` alive, so no other object can get their addresses.
    cdef int set_fields(self, object event) except -1
    cdef int add_name(self, object name) except -1
