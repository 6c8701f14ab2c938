from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Buffer
from logferry_native.core.rows cimport Row, Rows, Store


cdef Store copy_rows(const Row* rows, size_t count, const Keys* keys)
cdef int add_copies(Rows* copies, const Row* rows, size_t count, const Keys* keys, Buffer* scratch) except -1 nogil
