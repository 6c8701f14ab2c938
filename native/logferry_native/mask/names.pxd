# Finds secrets in unparsed text by the names that they go with.

from logferry_native.core.memory cimport Scratch, Slice
from logferry_native.mask.decoding cimport Decoder, View
from logferry_native.mask.extents cimport Cursor, Quote, Syntax
from logferry_native.values.regex cimport Regex


cdef struct Secret:  # Both are parts of the original text.
    Slice value
    Slice quote  # What must surround the replacement, if the value is JSON but no string.
    bint is_guess  # Only its place in a list says that it is a secret, so its copies are not masked.


cdef struct Name:  # A secret name in the decoded text.
    Slice key  # The part that a key matched.
    const char* start  # Of the whole name.
    const char* end
    const char* closed  # After the quotes and brackets that close it.
    Quote quote  # The last of those quotes.
    bint is_flag
    bint any_scheme


cdef class Finder:
    cdef Regex name
    cdef Decoder decoder
    cdef Scratch secrets  # The Secrets that `find` found, in order.
    cdef bint masks_urls  # Whether the passwords of URLs are secrets.
    cdef bint has_names  # Whether the last text had a secret name at all.
    cdef Cursor cursor  # Its view is of the last text.
    cdef const char* last_label  # No search for the value of a pair goes back past this.
    cdef const char* last_value  # The end of the last value that was found ahead of its name.
    cdef int unclosed_elements
    cdef bint is_secret_name(self, Slice name, bint is_ascii) except -1 nogil
    cdef int find(self, Slice text, bint is_ascii, bint only_pairs) except -1 nogil
    cdef const char* after_name(self, Slice key, bint only_pairs) except NULL nogil
    cdef const char* after_separator(self, const Name* name, const char* at, Syntax* syntax) except NULL nogil
    cdef const char* after_label(self, const Name* name, const char* label_end, bint is_string) except NULL nogil
    cdef const char* after_string(self, const Name* name, const char* before) except NULL nogil
    cdef const char* after_item(self, const Name* name, const char* before, const char* comma) except NULL nogil
    cdef const char* after_word(self, const Name* name) except NULL nogil
    cdef const char* add_block(self, Slice block) except NULL nogil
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
cdef const char* skip_back_suffixes(const View* view, const char* end) noexcept nogil
cdef int by_start(const void* left, const void* right) noexcept nogil
