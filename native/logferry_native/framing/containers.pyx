"""The CRI and Docker log formats, with the fragments of long lines joined."""

cimport cython
from libc.string cimport memcmp, strlen

from logferry_native.core.memory cimport Slice, between
from logferry_native.core.rows cimport NESTED, TEXT, Value
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport is_digit
from logferry_native.framing.records cimport NO_LANE, STDERR, STDOUT, WHOLE, piece_size
from logferry_native.json.reader cimport FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next

from logferry_native.framing.progress import JoinKind


cdef extern from * nogil:
    """
    #include "scan.h"

    /* Whether 16 bytes have the form of 2026-03-01T10:00. */
    static inline int lf_is_to_the_minute(const char *at) {
        const lf_bytes spans = {9, 9, 9, 9, 0, 9, 9, 0, 9, 9, 0, 9, 9, 0, 9, 9};
        return !lf_mask(lf_load(at) - lf_load("0000-00-00T00:00") > spans);
    }
    """
    bint is_to_the_minute "lf_is_to_the_minute" (const char* at)

cdef enum:
    UNREADABLE
    FRAGMENT
    LINE_END


cdef inline bint spells(Slice text, const char* word) noexcept nogil:
    return text.size == strlen(word) and memcmp(text.data, word, text.size) == 0


cdef inline int lane_named(Slice name) noexcept nogil:
    return STDOUT if spells(name, b"stdout") else STDERR if spells(name, b"stderr") else NO_LANE


cdef inline bint matches_template(const char* at, const char* end, const char* layout) noexcept nogil:
    """Whether the text starts with `layout`, in which 0 stands for any digit."""
    cdef size_t index, size = strlen(layout)
    if <size_t>(end - at) < size:
        return False
    for index in range(size):
        if not (is_digit(at[index]) if layout[index] == c'0' else at[index] == layout[index]):
            return False
    return True


cdef bint is_time(Slice text) noexcept nogil:
    cdef const char* end = text.data + text.size
    cdef const char* at
    if text.size < 16 or not is_to_the_minute(text.data) or not matches_template(text.data + 16, end, b":00"):
        return False
    at = text.data + 19
    if matches_template(at, end, b".0"):
        at += 1
        while at < end and is_digit(at[0]):
            at += 1
    if end - at == 6:
        return matches_template(at, end, b"+00:00") or matches_template(at, end, b"-00:00")
    return end - at == 1 and at[0] == c'Z'


cdef inline Slice cut_word(Slice* rest) noexcept nogil:
    cdef const char* end = rest.data + rest.size
    cdef Slice word = between(rest.data, find_byte(rest.data, end, c' '))
    rest[0] = between(min(word.data + word.size + 1, end), end)
    return word


cdef int read_cri(Record* record) noexcept nogil:
    """Parse `TIME STREAM TAGS TEXT`, where the first tag is P for a fragment or F for a line's end."""
    record.time = cut_word(&record.text)
    record.lane = lane_named(cut_word(&record.text))
    cdef Slice tags = cut_word(&record.text)
    if tags.size != 1 and not (tags.size > 1 and tags.data[1] == c':'):
        return UNREADABLE
    return LINE_END if tags.data[0] == c'F' else FRAGMENT if tags.data[0] == c'P' else UNREADABLE


cdef inline bint drop_last(Slice* text, char byte) noexcept nogil:
    cdef bint has_byte = text.size and text.data[text.size - 1] == byte
    if has_byte:
        text.size -= 1
    return has_byte


@cython.final
cdef class Containers(Joiner):
    def __cinit__(self, bint docker, size_t max_size):
        self.kind = JoinKind.FRAGMENTS
        self.docker, self.max_size, self.scratch = docker, max_size, Scratch()

    cdef int read_docker(self, Record* record) except -1 nogil:
        """Parse Docker's JSON record. Its `log` is a fragment unless it ends in a newline."""
        cdef JsonReader reader
        cdef Slice name
        cdef Value value
        cdef ReadStatus status
        cdef bint has_log = False
        reader.arena, reader.scratch = &self.rows.arena, &self.scratch.buffer
        if not open_reader(&reader, record.text, c'{'):
            return UNREADABLE
        status = read_next(&reader, &name, &value)
        while status == FOUND:
            if value.kind == TEXT and spells(name, b"log"):
                record.text, has_log = value.text, True
            elif value.kind == TEXT and spells(name, b"stream"):
                record.lane = lane_named(value.text)
            elif value.kind == TEXT and spells(name, b"time"):
                record.time = value.text
            elif value.kind == NESTED and spells(name, b"attrs"):
                record.attrs = value.text
            status = read_next(&reader, &name, &value)
        if status != FINISHED or not has_log:
            return UNREADABLE
        if not drop_last(&record.text, c'\n'):
            return FRAGMENT
        drop_last(&record.text, c'\r')
        return LINE_END

    cdef int push(self, Record* line) except -1 nogil:
        cdef Record record = line[0]
        cdef int found = UNREADABLE
        cdef const char* end
        if line.piece == WHOLE:
            found = self.read_docker(&record) if self.docker else read_cri(&record)
        if found == UNREADABLE or record.lane == NO_LANE or not is_time(record.time):
            line.malformed = True
            return self.next.push(line)
        if found == LINE_END and not self.lanes[record.lane].open and record.text.size <= self.max_size:
            return self.next.push(&record)
        end = record.text.data + record.text.size
        while True:  # A piece at a time, since each release moves all that is held.
            record.text.size = min(<size_t>(end - record.text.data), self.max_size)
            self.extend(&record)
            while self.lanes[record.lane].text.size > self.max_size:
                self.release(record.lane, piece_size(self.lanes[record.lane].text.data, self.max_size), True)
            record.text.data += record.text.size
            if record.text.data == end:
                break
        return self.finish(record.lane) if found == LINE_END else 0
