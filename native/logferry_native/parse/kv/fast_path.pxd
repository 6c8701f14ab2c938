# The kv parser's fast path, for a pair whose key the key tree predicts and whose value needs no decoding.
#
# Most pairs are like that, and one tight loop takes them. It reads bare values and simple double-quoted ones.
# All other pairs, and all other quoting, go to Tokenizer.read_value in tokenizer.pyx.

from libc.stdint cimport uint8_t

from logferry_native.core.key_tree cimport (
    FastWalk, KeyPath, KeyTree, Walk, begin_fast_walk, end_fast_walk, find_child, take_value,
)
from logferry_native.core.memory cimport Buffer, Slice, between
from logferry_native.core.rows cimport TEXT, Rows
from logferry_native.core.scan cimport ByteSet, find_among, find_either, find_unplain, likely, set_of
from logferry_native.core.stop_bitmap cimport StopBitmap, find_stops, next_stop


cdef struct FastPath:
    uint8_t[256] separates
    # In every dialect, a value that starts with such a byte is unquoted and not empty.
    uint8_t[256] starts_bare
    bint applies
    bint has_quotes
    uint8_t below, first, second  # Pairs are separated by any byte under `below`, by `first` and by `second`.
    uint8_t assigns


cdef inline int find_pair_stops(const FastPath* fast_path, StopBitmap* stops, Buffer* bits, Slice text) except -1 nogil:
    # The scan is quicker with constant bytes that it looks for anyway.
    if max(fast_path.first, fast_path.second) <= c' ':
        return find_stops(stops, bits, text, c' ' + 1, c'"', c'"')
    return find_stops(stops, bits, text, c' ', fast_path.first, fast_path.second)


cdef inline Slice key_text_of(const FastPath* fast_path, Slice name, const char* end) noexcept nogil:
    """The text `name=`, if it appears literally and always starts a pair of this name; otherwise an empty
    slice.
    """
    cdef const char* after = name.data + name.size
    cdef size_t index
    if after == end or <uint8_t>after[0] != fast_path.assigns or after[-1] == c'\\':
        return between(after, after)
    for index in range(name.size):
        if fast_path.separates[<uint8_t>name.data[index]] or <uint8_t>name.data[index] == fast_path.assigns:
            return between(after, after)
    return between(name.data, after + 1)


cdef inline const char* take_value_slow(
    const FastPath* fast_path, const char* value, const char* end, FastWalk* fast, KeyPath* child
) noexcept nogil:
    """Take a double-quoted value without escapes, or a bare one that is not plain.

    Returns the end of the value, or NULL to leave it to the tokenizer.
    """
    cdef ByteSet separators
    cdef const char* stop
    cdef bint plain
    if fast_path.starts_bare[<uint8_t>value[0]]:
        separators = set_of(fast_path.below, fast_path.first, fast_path.second)
        stop = find_among(value, end, &separators)
        if stop[-1] == c'\\':
            return NULL
        take_value(fast, child, between(value, stop), TEXT, False)
        return stop
    if value[0] != c'"' or not fast_path.has_quotes:
        return NULL
    value += 1
    stop = find_unplain(value, end)
    plain = stop[0] == c'"'
    if not plain:
        stop = find_either(stop, end, c'"', c'\\')
    if stop == end or stop == value or stop[0] != c'"' or (stop + 1 < end and not fast_path.separates[<uint8_t>stop[1]]):
        return NULL
    take_value(fast, child, between(value, stop), TEXT, plain)
    return stop + 1


cdef inline int take_pairs_fast(
    const FastPath* fast_path, const char** position, const char* end, KeyTree tree, Walk* walk, Rows* rows
) except -1 nogil:
    """Take pairs until one needs the tokenizer. Before and after, `position` is where a token may begin."""
    cdef StopBitmap stops = walk.stops
    cdef const char* text = stops.text
    cdef size_t at = position[0] - text, size = end - text, value, stop
    cdef const char* slow_stop
    cdef KeyPath* child
    cdef FastWalk fast
    begin_fast_walk(&fast, tree, walk, rows)
    # The tokenizer stops on the separator after a closing quote.
    if at < size and fast_path.separates[<uint8_t>text[at]]:
        at += 1
    while at < size:
        child = find_child(fast.path, text + at, size - at)
        if not child:
            break
        value = at + child.key_text.size
        stop = next_stop(stops, value)
        if likely(fast_path.starts_bare[<uint8_t>text[value]] and (fast_path.separates[<uint8_t>text[stop]] or stop == size)):
            take_value(&fast, child, between(text + value, text + stop), TEXT, True)
        else:
            slow_stop = take_value_slow(fast_path, text + value, end, &fast, child)
            if not slow_stop:
                break
            stop = slow_stop - text
        at = stop + 1
    end_fast_walk(&fast, walk, rows)
    position[0] = text + min(at, size)
    return 0
