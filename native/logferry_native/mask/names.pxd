# Finds secrets in unparsed text by the names that they go with.

from logferry_native.core.memory cimport Scratch, Slice
from logferry_native.mask.decoding cimport Decoder, View
from logferry_native.mask.extents cimport Cursor, Quote, Syntax
from logferry_native.values.regex cimport Regex


cdef struct Secret:  # Both are parts of the original text.
    Slice value
    Slice quote  # What must surround the replacement, if the value is JSON but no string.


cdef class Finder:
    cdef Regex name
    cdef Decoder decoder
    cdef Scratch secrets  # The Secrets that `find` found, in order.
    cdef bint has_names  # Whether the last text had a secret name at all.
    cdef Cursor cursor  # Its view is of the last text.
    cdef const char* last_label  # No search for the value of a pair goes back past this.
    cdef const char* last_value  # The end of the last value that was found ahead of its name.
    cdef int unclosed_elements
    cdef bint is_secret_name(self, Slice name, bint is_ascii) except -1 nogil
    cdef int find(self, Slice text, bint is_ascii, bint only_pairs) except -1 nogil
    cdef const char* after_name(self, Slice name, bint only_pairs) except NULL nogil
    cdef const char* add_value(self, const char* at, const Syntax* syntax, Slice quote) except NULL nogil
    cdef const char* add_content(self, Slice tag, const char* start) except NULL nogil
    cdef const char* add_sibling(
        self, Slice name, const char* start, const Quote* style, bint any_scheme
    ) except NULL nogil
    cdef int add_value_and_rewind(self, const char* at, const Syntax* syntax, const Quote* quote) except -1 nogil
    cdef bint add_value_before(
        self, const char* at, const char* name, const Syntax* syntax, const Quote* quote
    ) except -1 nogil
    cdef int add(self, Slice value, Slice quote) except -1 nogil


cdef bint ends_in_name_label(const View* view, const char* end) noexcept nogil
cdef int by_start(const void* left, const void* right) noexcept nogil
