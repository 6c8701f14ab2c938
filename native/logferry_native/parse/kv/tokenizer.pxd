# Splits text into key-value pairs, by each dialect's rules for quotes and escapes.

from logferry_native.core.memory cimport Arena, Slice
from logferry_native.core.rows cimport Value
from logferry_native.parse.kv.fast_path cimport FastPath
from logferry_native.parse.kv.separators cimport SearchCache, Separator

cdef enum Dialect:
    LOGFMT
    LOGSTASH
    QUERY
    CEF
    PLAIN  # no quotes and no escapes

cdef struct Cursor:
    Slice text
    const char* at
    const char* end
    SearchCache field_found
    SearchCache value_found
    Slice token_end  # the next field separator that no backslash escapes
    # For each opening quote or bracket: a search for its closer from before here has already failed.
    const char* unclosed_until[5]


cdef class Tokenizer:
    cdef Dialect dialect
    cdef Separator fields, values
    cdef bint lenient, has_regex, brackets, bare_keys
    cdef FastPath fast_path
    cdef int start(self, Cursor* cursor, Arena* arena, Slice text) except -1 nogil
    cdef int next_pair(self, Cursor* cursor, Arena* arena, Slice* key, Value* value) except -1 nogil
    cdef bint has_value_separator(self, Arena* arena, Slice text) except -1 nogil
    cdef inline Slice token_end(self, Cursor* cursor) noexcept nogil
    cdef inline Slice value_separator(self, Cursor* cursor, const char* key_end) noexcept nogil
    cdef inline int read_value(self, Cursor* cursor, Arena* arena, Slice* value) except -1 nogil
    cdef inline bint closes(self, Cursor* cursor, const char* quote) noexcept nogil
    cdef const char* logfmt_closer(self, Cursor* cursor, int opener, bint* decode) noexcept nogil
    cdef const char* logstash_closer(self, Cursor* cursor, int opener) noexcept nogil
