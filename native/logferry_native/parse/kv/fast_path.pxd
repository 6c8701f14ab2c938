# Most pairs are of the usual kind: a key that came at this point of an earlier line, and a value with nothing
# to decode. These are taken in one tight loop, and the tokenizer is asked only about the others.
from libc.stdint cimport uint8_t

from logferry_native.core.marks cimport Marks, mark, next_mark
from logferry_native.core.memory cimport Buffer, Span, between
from logferry_native.core.rows cimport TEXT, Rows
from logferry_native.core.scan cimport ByteSet, find_among, find_either, find_unplain, likely, set_of
from logferry_native.core.shapes cimport Shape, Shapes, Stride, Walk, begin_stride, end_stride, find_lead, take_value


cdef struct Usual:
    uint8_t[256] separates
    uint8_t[256] starts_bare  # a value that starts so is, in every dialect, not empty and taken as it stands
    bint applies
    bint has_quotes
    uint8_t below, first, second  # pairs are separated by the bytes below the one, and by the other two
    uint8_t assigns


cdef inline int mark_pairs(const Usual* usual, Marks* marks, Buffer* bits, Span text) except -1 nogil:
    if max(usual.first, usual.second) <= c' ':  # the scan is quicker with constants that it looks for anyway
        return mark(marks, bits, text, c' ' + 1, c'"', c'"')
    return mark(marks, bits, text, c' ', usual.first, usual.second)


cdef inline Span lead_of(const Usual* usual, Span name, const char* end) noexcept nogil:
    """`name=`, if that is how the text has the name and always begins a pair of this name; else an empty span."""
    cdef const char* after = name.data + name.size
    cdef size_t index
    if after == end or <uint8_t>after[0] != usual.assigns or after[-1] == c'\\':
        return between(after, after)
    for index in range(name.size):
        if usual.separates[<uint8_t>name.data[index]] or <uint8_t>name.data[index] == usual.assigns:
            return between(after, after)
    return between(name.data, after + 1)


cdef inline const char* take_odd_value(
    const Usual* usual, const char* value, const char* end, Stride* stride, Shape* longer
) noexcept nogil:
    """Returns where the separator after it is due, or NULL if the tokenizer must see to it."""
    cdef ByteSet separators
    cdef const char* stop
    cdef bint plain
    if usual.starts_bare[<uint8_t>value[0]]:
        separators = set_of(usual.below, usual.first, usual.second)
        stop = find_among(value, end, &separators)
        if stop[-1] == c'\\':
            return NULL
        take_value(stride, longer, between(value, stop), TEXT, False)
        return stop
    if value[0] != c'"' or not usual.has_quotes:
        return NULL
    value += 1
    stop = find_unplain(value, end)
    plain = stop[0] == c'"'
    if not plain:
        stop = find_either(stop, end, c'"', c'\\')
    if stop == end or stop == value or stop[0] != c'"' or (stop + 1 < end and not usual.separates[<uint8_t>stop[1]]):
        return NULL
    take_value(stride, longer, between(value, stop), TEXT, plain)
    return stop + 1


cdef inline int take_usual_pairs(
    const Usual* usual, const char** position, const char* end, Shapes shapes, Walk* walk, Rows* rows
) except -1 nogil:
    """`position` is, before and after, where a token may begin."""
    cdef Marks marks = walk.marks
    cdef const char* text = marks.text
    cdef size_t at = position[0] - text, size = end - text, value, stop
    cdef const char* odd_stop
    cdef Shape* longer
    cdef Stride stride
    begin_stride(&stride, shapes, walk, rows)
    if at < size and usual.separates[<uint8_t>text[at]]:  # as after a closing quote
        at += 1
    while at < size:
        longer = find_lead(stride.shape, text + at, size - at)
        if not longer:
            break
        value = at + longer.lead.size
        stop = next_mark(marks, value)
        if likely(usual.starts_bare[<uint8_t>text[value]] and (usual.separates[<uint8_t>text[stop]] or stop == size)):
            take_value(&stride, longer, between(text + value, text + stop), TEXT, True)
        else:
            odd_stop = take_odd_value(usual, text + value, end, &stride, longer)
            if not odd_stop:
                break
            stop = odd_stop - text
        at = stop + 1
    end_stride(&stride, walk, rows)
    position[0] = text + min(at, size)
    return 0
