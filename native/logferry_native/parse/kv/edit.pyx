"""What the kv options do to a key or a value: trim it, remove characters, change its case."""

cimport cython
from libc.stdint cimport uint8_t
from libc.stdlib cimport bsearch
from libc.string cimport memcpy

from logferry_native.core.memory cimport append, append_byte, between, contents, keep
from logferry_native.core.text cimport is_continuation, put_char, read_char

cdef enum:
    PAST_CASED_SCRIPTS = 0x20000


cdef struct CaseChange:
    uint32_t code
    uint32_t size
    char[12] text  # A character maps to at most three characters, of four bytes each.


cdef int compare_codes(const void* left, const void* right) noexcept nogil:
    return <int>(<const uint32_t*>left)[0] - <int>(<const uint32_t*>right)[0]


@cython.final
cdef class CaseMap:
    """One of Python's case mappings, copied into a table that needs no GIL."""

    def __cinit__(self, mapping):
        cdef CaseChange change
        cdef bytes mapped
        self.changes = Scratch()
        for code in range(128):
            self.ascii[code] = ord(mapping(chr(code)))
        for code in range(128, PAST_CASED_SCRIPTS):
            if mapping(chr(code)) != chr(code):
                mapped = mapping(chr(code)).encode()
                change.code, change.size = code, len(mapped)
                memcpy(change.text, <const char*>mapped, change.size)
                append(&self.changes.buffer, &change, sizeof(change))

    cdef int write(self, Buffer* out, uint32_t code) except -1 nogil:
        cdef Slice changes = contents(&self.changes.buffer)
        cdef const CaseChange* change
        cdef char[4] same
        if code < 128:
            return append_byte(out, self.ascii[code])
        change = <const CaseChange*>bsearch(
            &code, changes.data, changes.size // sizeof(CaseChange), sizeof(CaseChange), compare_codes
        )
        return append(out, change.text, change.size) if change else append(out, same, put_char(same, code))


cdef dict case_maps = {}


cdef CaseMap case_map(str method):
    if method not in case_maps:
        case_maps[method] = CaseMap(getattr(str, method))
    return case_maps[method]


@cython.final
cdef class Editor:
    def __cinit__(self, CharSet trim=None, CharSet remove=None, str case=None):
        self.trim, self.remove, self.scratch = trim, remove, Scratch()
        if case is not None:
            self.first_case = case_map({"lowercase": "lower", "uppercase": "upper", "capitalize": "title"}[case])
            self.later_case = case_map("upper" if case == "uppercase" else "lower")

    cdef Slice trimmed(self, Slice text) noexcept nogil:
        cdef const char* at = text.data
        cdef const char* end = at + text.size
        cdef const char* last
        cdef size_t size
        while at < end:
            size = self.trim.match(at, end)
            if not size:
                break
            at += size
        while at < end:
            last = end - 1
            while last > at and end - last < 4 and is_continuation(last[0]):
                last -= 1
            if last + self.trim.match(last, end) != end:
                break
            end = last
        return between(at, end)

    cdef int edit(self, Arena* arena, Slice* text) except -1 nogil:
        cdef Buffer* out = &self.scratch.buffer
        cdef const char* at
        cdef const char* end
        cdef uint32_t code
        cdef int size
        if self.trim is not None:
            text[0] = self.trimmed(text[0])
        if self.remove is None and self.later_case is None:
            return 0
        at, end = text.data, text.data + text.size
        out.size = 0
        while at < end:
            code = <uint8_t>at[0]
            size = 1 if code < 128 else abs(read_char(at, end, &code))
            if self.remove is not None and self.remove.match(at, end):
                pass
            elif self.later_case is None:
                append(out, at, size)
            elif out.size:
                self.later_case.write(out, code)
            else:
                self.first_case.write(out, code)
            at += size
        text[0] = contents(out)
        return keep(arena, text)
