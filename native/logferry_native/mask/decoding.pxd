# A text with its escapes decoded and its colours removed, and a map back to the original bytes.

from libc.stdint cimport uint8_t, uint32_t

from logferry_native.core.memory cimport Scratch, Slice, between


cdef struct Mark:  # Where one decoded byte came from.
    uint32_t start
    uint32_t end
    uint8_t percents  # How many times it was percent-encoded.
    uint8_t escapes  # The same for numeric backslash escapes.
    uint8_t entities


cdef struct View:
    const char* start  # The decoded text: padded, valid UTF-8.
    const char* end
    const char* original
    const Mark* marks  # One for each byte, or NULL if the text is the original.
    bint is_ascii


cdef class Decoder:
    cdef Scratch text, marks
    cdef int decode(self, Slice text, bint is_ascii, View* view) except -1 nogil


cdef inline int percents_at(const View* view, const char* at) noexcept nogil:
    return view.marks[at - view.start].percents if view.marks else 0


cdef inline int depth_at(const View* view, const char* at) noexcept nogil:
    if not view.marks:
        return 0
    cdef const Mark* mark = view.marks + (at - view.start)
    return mark.percents + mark.escapes + mark.entities


cdef inline uint32_t spelling_of(const Mark* mark) noexcept nogil:
    """Equal for bytes that were encoded alike, and 0 for a plain one."""
    return mark.percents | mark.escapes << 8 | mark.entities << 16


cdef inline Slice original_of(const View* view, Slice part) noexcept nogil:
    """The original bytes of a part of the view, which must not be empty."""
    if not view.marks:
        return part
    cdef const Mark* first = view.marks + (part.data - view.start)
    return between(view.original + first.start, view.original + first[part.size - 1].end)
