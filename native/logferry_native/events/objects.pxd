from logferry_native.core.keys cimport Keys
from logferry_native.core.memory cimport Arena, Span
from logferry_native.core.rows cimport Rows, Source, Value

cdef str to_str(Span text)
cdef object to_python(Value value)
cdef int from_python(Arena* arena, object item, Value* value) except -1
cdef int key_for(Keys* keys, object name) except -1
cdef int set_fields(Rows* rows, object event) except -1
cdef object to_origin(const Source* source)
cdef int from_origin(Arena* arena, object origin, Source* source) except -1
