from logferry_native.core.memory cimport Arena, Buffer, Span
from logferry_native.core.rows cimport Rows, Value
from logferry_native.core.scan cimport Window
from logferry_native.core.shapes cimport Shapes, Walk

cdef enum:
    MAX_DEPTH = 256

cdef enum Step:
    FAILED = -1  # an exception is set
    FINISHED = 0
    FOUND = 1
    MALFORMED = 2


cdef struct Reader:  # walks the members of one object, or the elements of one array
    const char* at
    const char* end
    const char* value_at  # where read_next last found a value
    Window window
    char closer
    bint started
    Arena* arena  # receives the values that cannot be views of the text
    Buffer* scratch


cdef bint open_reader(Reader* reader, Span text, char opener) noexcept nogil
cdef Step read_next(Reader* reader, Span* name, Value* value) except FAILED nogil
cdef int take_usual_members(Reader* reader, Shapes shapes, Walk* walk, Rows* rows) except -1 nogil
cdef Step read_document(Reader* reader, Span text, Value* value) except FAILED nogil
cdef Step read_whole(Reader* reader, Value* value) except FAILED nogil
