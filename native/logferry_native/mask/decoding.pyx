"""Decodes percent-encoding, numeric backslash escapes and HTML entities, nested in any order, in one pass.

Each byte is pushed on a stack, and an escape that it completes is replaced there, which may complete another.
A backslash before a quote or a letter stays, since only the syntax around it tells what it means.
"""

cimport cython
from libc.string cimport memcmp, strlen

from logferry_native.core.memory cimport reserve
from logferry_native.core.scan cimport ByteSet, find_among, find_either, set_of
from logferry_native.core.text cimport is_continuation, is_digit, is_utf8, put_char, read_hex

cdef enum:
    ESCAPE = 0x1B
    LONGEST_ENTITY = 10
    LONGEST_COLOUR = 48
    DEEPEST = 100

cdef const char** ENTITIES = [b"\"quot", b"&amp", b"<lt", b">gt", b"'apos", b" nbsp", b"=equals", b":colon", NULL]
cdef ByteSet INTRODUCERS = set_of(ESCAPE + 1, c'%', c'\\')


cdef struct Stack:
    char* text
    Mark* marks
    Py_ssize_t size
    bint has_high_escape


cdef inline bint ends_with(const Stack* stack, Py_ssize_t end, const char* text) noexcept nogil:
    cdef Py_ssize_t size = strlen(text)
    return end >= size and memcmp(stack.text + end - size, text, size) == 0


cdef bint may_have_escape(const char* start, const char* end) noexcept nogil:
    """However deep an escape is nested, its outermost layer is plain to see."""
    cdef const char* at = find_among(start, end, &INTRODUCERS)
    cdef const char* name
    while at + 1 < end:
        if at[0] == ESCAPE or at[0] == c'%' or (at[0] == c'\\' and at[1] in b"xu0e"):
            return True
        at = find_among(at + 1, end, &INTRODUCERS)
    at = find_either(start, end, c'&', c'#')
    while at + 1 < end:
        name = at + 1
        while name < end and c'a' <= name[0] <= c'z':
            name += 1
        if (at[1] == c'0') if at[0] == c'#' else (name < end and name[0] in b";#"):
            return True
        at = find_either(name, end, c'&', c'#')
    return False


cdef void replace(
    Stack* stack, Py_ssize_t start, uint32_t code, bint is_byte, char introducer, int layers
) noexcept nogil:
    """Replace the escape from `start` to the top with a byte or a character."""
    cdef Mark mark = stack.marks[start]
    cdef int index, size = 1
    mark.end = stack.marks[stack.size - 1].end
    cdef uint8_t* count = (
        &mark.percents if introducer == c'%' else &mark.entities if introducer == c'&' else &mark.escapes
    )
    count[0] = min(count[0] + layers, DEEPEST)
    if is_byte:
        stack.text[start] = <char>code
    else:
        size = put_char(stack.text + start, code)
    for index in range(size):
        stack.marks[start + index] = mark
    stack.size = start + size
    stack.has_high_escape |= code >= 0x80


cdef Py_ssize_t take_backslashes(Stack* stack, Py_ssize_t last, int* layers) noexcept nogil:
    """Give the escape whose backslash is at `last` its whole share of a run of them. Return where it now starts.

    Each layer of quoting doubles a backslash. Those that are left lose as many layers as the escape does.
    """
    cdef Mark* marks = stack.marks
    cdef Py_ssize_t first = last, own, left, index
    while first and stack.text[first - 1] == c'\\' and spelling_of(&marks[first - 1]) == spelling_of(&marks[last]):
        first -= 1
    own, layers[0] = 1, 1
    while not (last + 1 - first) & own:
        own, layers[0] = own * 2, layers[0] + 1
    left = (last + 1 - first) // (2 * own)
    for index in range(left + 1):
        marks[first + index].start = marks[first + index * 2 * own].start
        if index < left:
            marks[first + index].end = marks[first + (index + 1) * 2 * own - 1].end
            marks[first + index].escapes = min(marks[first + index].escapes + layers[0], DEEPEST)
    return first + left


cdef bint fits(const Stack* stack, Py_ssize_t start, uint32_t byte, char following) noexcept nogil:
    """Whether an escaped byte can be part of a character. In `50%access_key`, `%ac` is no escape."""
    if byte < 0x80:
        return True
    if not is_continuation(<char>byte):
        return following in b"%\\"
    while start and stack.text[start - 1] == c'\\':
        start -= 1
    return start and <uint8_t>stack.text[start - 1] >= 0x80


cdef bint reduce_hex(Stack* stack, char following) noexcept nogil:
    cdef const char* top = stack.text + stack.size
    cdef Py_ssize_t size = stack.size, start
    cdef uint32_t code
    cdef int layers
    if size >= 3 and top[-3] == c'%' and read_hex(top - 2, top, 2, &code) and fits(stack, size - 3, code, following):
        replace(stack, size - 3, code, True, c'%', 1)
    elif (
        ends_with(stack, size - 2, b"\\x") and read_hex(top - 2, top, 2, &code)
        and fits(stack, size - 4, code, following)
    ):
        start = take_backslashes(stack, size - 4, &layers)
        replace(stack, start, code, True, c'\\', layers)
    elif ends_with(stack, size - 4, b"\\u") and read_hex(top - 4, top, 4, &code) and not 0xD800 <= code <= 0xDFFF:
        start = take_backslashes(stack, size - 6, &layers)
        replace(stack, start, code, False, c'\\', layers)
    else:
        return False
    return True


cdef bint reduce_entity(Stack* stack) noexcept nogil:
    cdef const char* text = stack.text
    cdef Py_ssize_t end = stack.size - 1, start = end, index = 0
    cdef uint32_t code = 0
    while start and end - start < LONGEST_ENTITY and text[start] != c'&':
        start -= 1
    if text[start] != c'&' or end - start < 3:
        return False
    if text[start + 1] != c'#':
        while ENTITIES[index] and not (
            <size_t>(end - start) == strlen(ENTITIES[index]) and ends_with(stack, end, ENTITIES[index] + 1)
        ):
            index += 1
        code = ENTITIES[index][0] if ENTITIES[index] else 0
    elif text[start + 2] | 0x20 == c'x':
        if not read_hex(text + start + 3, text + end, end - start - 3, &code):
            return False
    else:
        for index in range(start + 2, end):
            if not is_digit(text[index]):
                return False
            code = code * 10 + (text[index] - c'0')
    if not 0 < code < 0xD800:
        return False
    replace(stack, start, code, False, c'&', 1)
    return True


cdef void remove_colour(Stack* stack) noexcept nogil:
    """Remove an ANSI sequence. Its first byte may be spelt as a shell or rsyslog would."""
    cdef Py_ssize_t at = stack.size - 2
    cdef int layers
    while at > 0 and stack.size - at < LONGEST_COLOUR and (is_digit(stack.text[at]) or stack.text[at] in b";:"):
        at -= 1
    if at < 1 or stack.text[at] != c'[':
        return
    if stack.text[at - 1] == ESCAPE:
        stack.size = at - 1
    elif ends_with(stack, at, b"#033"):
        stack.size = at - 4
    elif ends_with(stack, at, b"\\033"):
        stack.size = take_backslashes(stack, at - 4, &layers)
    elif ends_with(stack, at, b"\\e"):
        stack.size = take_backslashes(stack, at - 2, &layers)


cdef inline bint may_end_escape(const char* top, size_t size) noexcept nogil:
    if size < 6:
        return size > 2
    return (top[-3] == c'%') | (top[-4] == c'\\') | (top[-6] == c'\\') | (top[-1] in b";mK")


cdef bint reduce(Stack* stack, char following) noexcept nogil:
    """Decode the escape at the top, if there is one. Return whether that left a new byte there."""
    cdef char byte = stack.text[stack.size - 1]
    if is_digit(byte) or c'a' <= (byte | 0x20) <= c'f':
        return reduce_hex(stack, following)
    if byte == c'm' or byte == c'K':
        remove_colour(stack)
    return byte == c';' and reduce_entity(stack)


@cython.final
cdef class Decoder:
    def __cinit__(self):
        self.text, self.marks = Scratch(), Scratch()

    cdef int decode(self, Slice text, bint is_ascii, View* view) except -1 nogil:
        """Fill `view`, which is valid until the next call. `text` must be padded, valid UTF-8."""
        cdef Stack stack
        cdef size_t index, size = 0
        cdef char byte
        view[0] = View(text.data, text.data + text.size, text.data, NULL, is_ascii)
        if not may_have_escape(view.start, view.end):
            return 0
        stack.text, stack.size, stack.has_high_escape = reserve(&self.text.buffer, text.size), 0, False
        stack.marks = <Mark*>reserve(&self.marks.buffer, text.size * sizeof(Mark))
        cdef char* decoded = stack.text
        cdef Mark* marks = stack.marks
        for index in range(text.size):
            byte = text.data[index]
            decoded[size], marks[size] = byte, Mark(index, index + 1, 0, 0, 0)
            size += 1
            if may_end_escape(decoded + size, size):
                stack.size = size
                while reduce(&stack, text.data[index + 1] if index + 1 < text.size else 0):
                    pass
                size = stack.size
        stack.size = size
        if stack.has_high_escape and not is_utf8(between(stack.text, stack.text + stack.size)):
            hide_bad_bytes(stack.text, stack.text + stack.size)
        view[0] = View(decoded, decoded + size, text.data, marks, is_ascii and not stack.has_high_escape)
        return 0


cdef void hide_bad_bytes(char* at, const char* end) noexcept nogil:
    cdef uint8_t byte
    cdef int size
    while at < end:
        byte = at[0]
        size = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
        if byte >= 0x80 and (size > end - at or not is_utf8(between(at, at + size))):
            at[0], size = c'?', 1
        at += size
