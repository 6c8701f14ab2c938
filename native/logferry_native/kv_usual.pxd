# Most pairs are of the usual kind: the key that came next on the line before, and a value with nothing to
# decode. These are taken in one tight loop, and the tokenizer is asked only about the others.
from libc.stdint cimport uint8_t

from logferry_native.memory cimport between
from logferry_native.rows cimport TEXT, Rows, Run, add_expected, begin_run, end_run, expected_key
from logferry_native.scan cimport ByteSet, find_among, find_either, has_word, holds, set_of


cdef struct Usual:
    bint applies
    bint has_quotes
    uint8_t below, first, second  # pairs are separated by the bytes below the one, and by the other two
    uint8_t assigns


cdef inline bint may_open(char byte) noexcept nogil:
    """In some dialect, a value that starts so is not taken as it stands."""
    return <uint8_t>byte <= c'[' and (
        byte == c'"' or byte == c"'" or byte == c' ' or byte == c'(' or byte == c'<' or byte == c'['
    )


cdef inline const char* take_usual_pairs(
    const Usual* usual, const char* at, const char* end, Rows* rows
) noexcept nogil:
    """Returns where it stopped, which is where a token may begin."""
    cdef ByteSet separators = set_of(usual.below, usual.first, usual.second)
    cdef uint8_t assigns = usual.assigns
    cdef Run run = begin_run(rows)
    cdef const char* value
    cdef const char* stop
    cdef size_t size
    cdef int key
    if at < end and holds(&separators, at[0]):  # as after a closing quote
        at += 1
    while at < end:
        key = expected_key(&run)
        if key < 0:
            break
        size = run.keys[key].name_size
        if not size or size + 1 >= <size_t>(end - at) or <uint8_t>at[size] != assigns or at[size - 1] == c'\\':
            break
        if not has_word(at, run.keys[key].name, size, &separators, assigns):
            break
        value = at + size + 1
        if not may_open(value[0]):
            stop = find_among(value, end, &separators)
            if stop == value or stop[-1] == c'\\':
                break
            add_expected(&run, key, between(value, stop), TEXT)
        elif value[0] == c'"' and usual.has_quotes:
            value += 1
            stop = find_either(value, end, c'"', c'\\')
            if stop == end or stop == value or stop[0] != c'"' or (stop + 1 < end and not holds(&separators, stop[1])):
                break
            add_expected(&run, key, between(value, stop), TEXT)
            stop += 1
        else:
            break
        at = stop + 1
    end_run(rows, &run)
    return min(at, end)
