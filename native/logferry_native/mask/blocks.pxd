# Finds values that are on the lines after their name. Each function returns an empty slice if there is none.

from logferry_native.core.memory cimport Slice
from logferry_native.mask.extents cimport Cursor

cdef Slice read_yaml_block(const Cursor* cursor, const char* colon) noexcept nogil
cdef Slice read_form_part(const Cursor* cursor, const char* header) noexcept nogil
