# A compiled PCRE2 pattern, and helpers for reading its matches.

from logferry_native.core.memory cimport Slice, between
from logferry_native.core.text cimport is_continuation
from logferry_native.values.datum cimport fail

cdef enum Match:
    MATCHED
    NO_MATCH
    GAVE_UP  # it backtracked past the limit
    BROKE  # it ran out of stack or memory


cdef class Regex:
    cdef void* code
    cdef void* ascii_code  # A quicker form of `code` for text that is all ASCII, or NULL.
    cdef bint ascii_is_compiled  # The JIT compiled ascii_code.
    cdef size_t* offsets
    cdef double seconds_spent  # The CPU time spent so far on the current long text.
    cdef readonly int groups
    cdef readonly dict group_numbers
    cdef void* match_data
    cdef void* match_context
    cdef void* jit_stack
    cdef unsigned int match_options
    cdef int read_groups(self) except -1
    cdef Match search(self, Slice text, const char* start, Slice* found, bint is_ascii=*) noexcept nogil
    cdef int match_long(self, void* code, Slice text, size_t start) noexcept nogil


cdef inline Slice group_of(Regex regex, Slice text, int number) noexcept nogil:
    """A group of the last match. Its `data` is NULL if the group took no part."""
    cdef size_t start = regex.offsets[2 * number], end = regex.offsets[2 * number + 1]
    if start > end or start == <size_t>-1:
        return between(NULL, NULL)
    return between(text.data + start, text.data + end)


cdef inline const char* after_match(Slice text, Slice found) noexcept nogil:
    """Where to look for the next match; past the text's end if nowhere."""
    cdef const char* at = found.data + found.size
    if not found.size:
        at += 1
        while at < text.data + text.size and is_continuation(at[0]):
            at += 1
    return at


cdef inline bint must_match(Match match) except -1 nogil:
    """Whether the regex matched.

    If it gave up, fail the event: a filter or a mask that assumed no match would lose or leak data.
    """
    if match != MATCHED and match != NO_MATCH:
        fail(b"a regex backtracked past its limit")
    return match == MATCHED
