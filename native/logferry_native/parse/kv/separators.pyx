"""The ways to say what separates two pairs, or a key from its value."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from logferry_native.core.memory cimport arena_free, keep, take, view
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport read_char
from logferry_native.parse.kv.cef cimport starts_cef_pair
from logferry_native.values.regex cimport GAVE_UP, MATCHED, NO_MATCH

import re

cdef object CLASS_TOKEN = re.compile(r"\\.|\[:\w+:\]|.", re.DOTALL)


cdef double monotonic_now() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec / 1e9


@cython.final
cdef class CharSet:
    def __cinit__(self, str members not None):
        cdef Slice found
        cdef char[32] alone
        if members.isascii() and not set(members) & set("\\[]^-"):
            for member in members.encode():
                self.members[member] = True
            return
        if any(token == "]" for token in CLASS_TOKEN.findall(members)[1:]):
            raise ValueError(f"{members!r} is the inside of a regex class, so ']' needs a backslash: '\\]'")
        self.regex = Regex(f"[{members}]", anchored=True)
        memset(alone, 0, sizeof(alone))
        for code in range(128):
            alone[0] = code
            self.members[code] = self.regex.search(between(alone, &alone[1]), alone, &found) == MATCHED
        for code in range(0xC2, 0xF5):
            self.members[code] = True

    def __contains__(self, str character not None):
        cdef bytes encoded = character.encode()
        cdef Slice text = view(encoded)
        return text.size > 0 and self.match(text.data, text.data + text.size) == text.size

    cdef size_t match(self, const char* at, const char* end) noexcept nogil:
        """The length of the member at `at`, or 0."""
        cdef Slice found
        cdef uint32_t code
        cdef int size
        if not self.members[<uint8_t>at[0]]:
            return 0
        if <uint8_t>at[0] < 0x80:
            return 1
        size = read_char(at, end, &code)
        return size if size > 0 and self.regex.search(between(at, at + size), at, &found) == MATCHED else 0


@cython.final
cdef class Separator:
    def __cinit__(self, *, str chars=None, strings=None, str pattern=None, bint cef=False):
        self.regex_failure = NO_MATCH
        if pattern is not None:
            self.kind, self.regex = PATTERN, Regex(pattern, never_empty=True)
        elif chars is not None:
            self.kind, self.chars = CHARS, CharSet(chars)
            self.try_vector_scan([code for code in range(256) if self.chars.members[code]])
        elif strings is not None:
            self.set_strings([string.encode() for string in strings])
        else:
            self.kind = CEF_SPACE if cef else BLANKS

    def __dealloc__(self):
        arena_free(&self.arena)

    cdef int set_strings(self, list strings) except -1:
        if not all(strings):
            raise ValueError("a separator cannot be empty")
        self.kind, self.string_count = STRINGS, len(strings)
        self.strings = <Slice*>take(&self.arena, len(strings) * sizeof(Slice))
        for index, string in enumerate(strings):
            self.strings[index] = view(string)
            keep(&self.arena, &self.strings[index])
            self.starts_string[string[0]] = True
        if sum(map(len, strings)) == len(strings):
            self.try_vector_scan(list(b"".join(strings)))
        return 0

    cdef int try_vector_scan(self, list codes) except -1:
        if 1 <= len(codes) <= 2:
            self.kind, self.first_byte, self.second_byte = TWO_BYTES, codes[0], codes[-1]
        return 0

    cdef Slice search(self, Slice text, const char* start) noexcept nogil:
        cdef const char* end = text.data + text.size
        cdef Slice found
        cdef Match match
        cdef size_t size
        if self.kind == PATTERN:
            if self.regex_failure == NO_MATCH and self.deadline and monotonic_now() > self.deadline:
                self.regex_failure = GAVE_UP
            if self.regex_failure == NO_MATCH and start < end:
                match = self.regex.search(text, start, &found)
                if match == MATCHED and found.size:
                    return found
                self.regex_failure = NO_MATCH if match == MATCHED else match
            return between(end, end)
        while start < end:
            if self.kind == CHARS:
                size = self.chars.match(start, end) if self.chars.members[<uint8_t>start[0]] else 0
            elif self.kind == STRINGS:
                size = self.string_at(start, end) if self.starts_string[<uint8_t>start[0]] else 0
            else:
                start = find_byte(start, end, c' ')
                size = start < end and starts_cef_pair(start + 1, end)
            if size:
                return between(start, start + size)
            start += 1
        return between(end, end)

    cdef size_t string_at(self, const char* at, const char* end) noexcept nogil:
        cdef size_t index, size
        for index in range(self.string_count):
            size = self.strings[index].size
            if size <= <size_t>(end - at) and memcmp(at, self.strings[index].data, size) == 0:
                return size
        return 0
