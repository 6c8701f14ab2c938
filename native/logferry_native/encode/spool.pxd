# Writes rows in the spool's format, for kernels that store events.

from libc.stdint cimport uint32_t

from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Buffer
from logferry_native.core.rows cimport Row

cdef uint32_t* zeroed_numbers(Buffer* scratch, const Keys* keys) except NULL nogil
cdef int pack_rows(Buffer* out, const Keys* keys, const Row* rows, size_t count, uint32_t* numbers) except -1 nogil
