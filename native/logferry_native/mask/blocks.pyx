"""Finds values that are on the lines after their name: YAML blocks, and the parts of a multipart form."""

from libc.string cimport memset

from logferry_native.core.memory cimport between
from logferry_native.mask.decoding cimport View
from logferry_native.mask.extents cimport Syntax, bare_end, has_word, peek, skip_backslashes

cdef enum:
    LONGEST_HEAD = 512  # This bounds the work for each name.


cdef const char* skip_control(const View* view, const char* at, char plain, char letter) noexcept nogil:
    cdef const char* after = skip_backslashes(view, at)
    return after + 1 if peek(view, after) == (letter if after > at else plain) else at


cdef const char* next_line(const View* view, const char* at) noexcept nogil:
    """The end of the line break at `at`, plain or escaped, or NULL if there is none."""
    at = skip_control(view, at, c'\r', c'r')
    cdef const char* end = skip_control(view, at, c'\n', c'n')
    return end if end > at else <const char*>NULL


cdef const char* skip_indent(const View* view, const char* at) noexcept nogil:
    while peek(view, at) == c' ':
        at += 1
    return at


cdef const char* line_end(const Cursor* cursor, const char* at, const char* separator) noexcept nogil:
    cdef Syntax syntax
    memset(&syntax, 0, sizeof(syntax))
    syntax.separator, syntax.whole_line = separator, True
    return bare_end(cursor, at, &syntax)


cdef Py_ssize_t indent_of(const Cursor* cursor, const char* place) noexcept nogil:
    """The indent of the line that `place` is in. The dash of a list item counts as indent."""
    cdef const View* view = &cursor.view
    cdef const char* floor = cursor.strings[cursor.depth - 1].end if cursor.depth else view.start
    cdef const char* start = place
    while start > floor and start[-1] != c'\n' and not has_word(view, start - 2, b"\\n"):
        if place - start > LONGEST_HEAD:
            return 0
        start -= 1
    place = skip_indent(view, start)
    return place - start + 2 * has_word(view, place, b"- ")


cdef Slice read_yaml_block(const Cursor* cursor, const char* colon) noexcept nogil:
    """The lines after `name:`, `name: |` or `name: >` that are indented more deeply than it."""
    cdef const View* view = &cursor.view
    cdef const char* at = skip_indent(view, colon + 1)
    cdef const char* start = NULL
    cdef const char* end = NULL
    if peek(view, at) in b"|>":
        at += 1
        while peek(view, at) in b"+-123456789 ":
            at += 1
    cdef const char* line = next_line(view, at)
    cdef Py_ssize_t indent = indent_of(cursor, colon) if line else 0
    while line:
        at = skip_indent(view, line)
        if not next_line(view, at):
            if at - line <= indent:
                break
            start = start if start else at
            end = at = line_end(cursor, at, colon)
        line = next_line(view, at)
    return between(start, end)


cdef Slice read_form_part(const Cursor* cursor, const char* header) noexcept nogil:
    """The body of a part, given a place in its headers: from the empty line to the next boundary."""
    cdef const View* view = &cursor.view
    cdef const char* at = header
    cdef const char* start = NULL
    cdef const char* line
    while not start:
        if at >= view.end or at - header > LONGEST_HEAD:
            return between(NULL, NULL)
        line = next_line(view, at)
        start = next_line(view, line) if line else line
        at = max(at + 1, skip_backslashes(view, at))
    line = start
    while True:
        at = line_end(cursor, line, header)
        line = next_line(view, at)
        if not line or has_word(view, line, b"--"):
            return between(start, at)
