# Converts between fields and Python objects.

from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Arena, Slice
from logferry_native.core.rows cimport Metadata, Rows, Value

cdef str to_str(Slice text)
cdef object to_python(Value value)
cdef int from_python(Arena* arena, object item, Value* value) except -1
cdef int key_for(Keys* keys, object name) except -1
cdef int set_fields(Rows* rows, object event) except -1
cdef object to_origin(const Metadata* meta)
cdef int from_origin(Arena* arena, object origin, Metadata* meta) except -1
