# A pull reader of JSON objects and arrays.

from logferry_native.core.key_tree cimport KeyTree, Walk
from logferry_native.core.memory cimport Arena, Buffer, Slice
from logferry_native.core.rows cimport Rows, Value
from logferry_native.core.scan cimport Window

cdef enum:
    MAX_DEPTH = 256

cdef enum ReadStatus:
    FAILED = -1  # an exception is set
    FINISHED = 0
    FOUND = 1
    MALFORMED = 2


cdef struct JsonReader:  # walks the members of one object, or the elements of one array
    const char* at
    const char* end
    const char* value_at  # where read_next last found a value
    Window window
    char closer
    bint started
    Arena* arena  # receives the values that cannot be views of the text
    Buffer* scratch


cdef bint open_reader(JsonReader* reader, Slice text, char opener) noexcept nogil
cdef ReadStatus read_next(JsonReader* reader, Slice* name, Value* value) except FAILED nogil
cdef int take_members_fast(JsonReader* reader, KeyTree tree, Walk* walk, Rows* rows) except -1 nogil
cdef ReadStatus read_document(JsonReader* reader, Slice text, Value* value) except FAILED nogil
cdef const char* read_first(JsonReader* reader, Slice text, Value* value) except? NULL nogil
cdef ReadStatus read_whole(JsonReader* reader, Value* value) except FAILED nogil
