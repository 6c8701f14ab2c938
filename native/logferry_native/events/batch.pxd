# The C interface of Batch, and the functions with which kernels make new batches.

from logferry_native.core.keys cimport Keys
from logferry_native.core.rows cimport Row, Store


cdef class Batch:
    cdef Store store
    cdef const Keys* keys
    cdef const Row* rows
    cdef size_t count
    cdef size_t known_size
    cdef list names  # the keys as str, made when first wanted
    cdef int attach(self, Store store) except -1
    cdef const Row* row_at(self, Py_ssize_t index) except NULL
    cdef int key_of(self, str name) except -2
    cdef dict event(self, const Row* row)


cdef Store derive(Batch parent)
cdef Store pick_from(Batch parent)
cdef Batch seal(Store store)
