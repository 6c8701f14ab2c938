from logferry_native.core.keys cimport Keys
from logferry_native.core.rows cimport Row, Store


cdef Store copy_rows(const Row* rows, size_t count, const Keys* keys)
