# Finds where a value starts and ends in decoded text.

from libc.stdint cimport uint32_t
from libc.string cimport strlen

from logferry_native.core.memory cimport Slice
from logferry_native.core.text cimport is_digit, is_letter
from logferry_native.mask.decoding cimport View


cdef extern from "<strings.h>" nogil:
    int strncasecmp(const char* a, const char* b, size_t size)


cdef enum:
    DEEPEST_STRING = 8


cdef struct Quote:  # A string closes with a quote that is written as the one that opened it.
    const char* start  # The first of the backslashes before it.
    const char* end
    uint32_t spelling  # See spelling_of.
    char byte


cdef struct Cursor:  # Knows which strings are open at `at`, since their end also ends a value inside them.
    View view
    const char* at
    Quote[DEEPEST_STRING] strings  # Their opening quotes, the outermost first.
    int depth


cdef struct Syntax:  # What the text before a value says about its end.
    const char* separator  # A delimiter that is encoded more deeply than this byte is part of the value.
    char joiner  # This byte ends the value, if another `name=` follows it.
    char closer  # The name is inside brackets, as in `User(password=x, n=1)`, and this byte closes them.
    bint in_query  # Any `&` ends the value.
    bint in_list  # A comma or a closing bracket ends the value.
    bint whole_line
    bint any_scheme
    bint doubles_quotes  # The text is a CSV cell.


cdef struct Extent:
    Slice secret
    const char* end  # After the closing quote, if there is one.
    bint is_quoted


cdef bint read_quote(const View* view, const char* at, Quote* quote) noexcept nogil
cdef bint read_opening_quote(const Cursor* cursor, const char* at, Quote* quote) noexcept nogil
cdef const char* outer_end(const Cursor* cursor, const Quote* quote) noexcept nogil
cdef void advance(Cursor* cursor, const char* to) noexcept nogil
cdef const char* skip_word(const View* view, const char* at) noexcept nogil
cdef bint is_listed(const View* view, const char* start, const char* end, const char** words) noexcept nogil
cdef bint starts_pair(const View* view, const char* at) noexcept nogil
cdef const char* bare_end(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil
cdef const char* skip_scheme(const View* view, const char* start, const Syntax* syntax) noexcept nogil
cdef Extent read_value(const Cursor* cursor, const char* at, const Syntax* syntax) noexcept nogil


cdef inline Py_ssize_t width(const Quote* quote) noexcept nogil:
    return quote.end - quote.start


cdef inline bint are_alike(const Quote* a, const Quote* b) noexcept nogil:
    return a.byte == b.byte and a.spelling == b.spelling and width(a) == width(b)


cdef inline bint is_blank(char byte) noexcept nogil:
    return <unsigned char>byte <= c' '


cdef inline bint in_name(char byte) noexcept nogil:
    return is_letter(byte) or is_digit(byte) or byte in b"_-." or <unsigned char>byte >= 0x80


cdef inline char peek(const View* view, const char* at) noexcept nogil:
    """The byte at `at`, or 0 outside the text."""
    return at[0] if view.start <= at < view.end else 0


cdef inline const char* skip_backslashes(const View* view, const char* at) noexcept nogil:
    while at < view.end and at[0] == c'\\':
        at += 1
    return at


cdef inline const char* skip_digits(const View* view, const char* at) noexcept nogil:
    while is_digit(peek(view, at)):
        at += 1
    return at


cdef inline const char* step(const View* view, const char* at) noexcept nogil:
    return max(at + 1, skip_backslashes(view, at))


cdef inline bint has_word(const View* view, const char* at, const char* word) noexcept nogil:
    """Whether the text at `at` starts with `word`, in any case."""
    cdef Py_ssize_t size = strlen(word)
    if at < view.start or view.end - at < size:
        return False
    return at[0] | 0x20 == word[0] | 0x20 and not strncasecmp(at, word, size)
