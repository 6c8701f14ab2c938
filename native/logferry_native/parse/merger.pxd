# Merges what a parser found into its event, by the rules that all parsers share. merger.pyi states them.
#
# A parser calls `bind` for each batch. For each event it builds a row of the parsed fields alone, and then
# calls `merge` and end_row, or `end_walk` if it follows a key tree.

from libc.stdint cimport uint32_t
from libc.string cimport memcmp

from logferry_native.core.key_tree cimport KeyPath, Walk, index_fields
from logferry_native.core.memory cimport Scratch, Slice
from logferry_native.core.rows cimport (
    TEXT, Field, Row, Rows, Store, Value, as_field, bare_size, end_row, make_room, value_of,
)
from logferry_native.core.text cimport is_digit
from logferry_native.values.zones cimport Zone

cdef enum:
    MAX_TIME_FIELDS = 4
    MINUTE_SIZE = 17  # of "2026-03-01T10:00:"
    NO_SLOT = -1
    NEEDS_MERGE = -2


cdef class Merger:
    cdef Store time_names  # Its keys are the names of the fields that may give the time, best first.
    cdef tuple kept_names
    cdef bint keeps_all, extracts, is_time_named, reads_local_times
    cdef Zone zone
    cdef Scratch kept_keys, displaced, scratch
    cdef char[MINUTE_SIZE] minute  # The start of the last time that was accepted, in UTC.
    cdef public size_t misses
    # For the current batch:
    cdef int dropped, timestamp_key
    cdef int[MAX_TIME_FIELDS] time_keys
    cdef const KeyPath* last_path
    cdef int last_time_slot  # What find_time_slot gave for `last_path`.

    cdef int bind(self, Store store, int dropped) except -1
    cdef int merge(self, Rows* rows, const Row* old) except -1 nogil
    cdef int merge_map(self, Rows* rows, const Row* old, int target, Value parsed) except -1 nogil
    cdef int find_time_slot(self, const Rows* rows) noexcept nogil
    cdef bint keeps(self, uint32_t key) noexcept nogil
    cdef int extract(self, Rows* rows, const Field* displaced) except -1 nogil
    cdef int choose_time(self, Rows* rows, Value* candidates, Value* time) except -2 nogil
    cdef bint read_time(self, Rows* rows, Value* value) except -1 nogil
    cdef bint follow_time_path(self, Rows* rows, Value parsed, Slice path, Value* found) except -1 nogil


cdef inline bint is_in_known_minute(Merger merger, Value value) noexcept nogil:
    """Whether this is RFC 3339 in UTC, in the same minute as the last time. Most times are, and need no parsing."""
    cdef const char* text = value.text.data
    cdef size_t size = value.text.size, index
    if value.kind != TEXT or not 20 <= size <= 30 or memcmp(text, merger.minute, MINUTE_SIZE):
        return False
    if not (c'0' <= text[17] <= c'5' and is_digit(text[18]) and text[size - 1] == c'Z'):
        return False
    for index in range(20, size - 1):
        if not is_digit(text[index]):
            return False
    return size == 20 or (size > 21 and text[19] == c'.')


cdef inline int end_walk(Merger merger, Walk* walk, Rows* rows, const Row* old) except -1 nogil:
    """Merge and end the row. If no name clashes and the time needs no parsing, the old fields are only copied."""
    cdef int slot = NEEDS_MERGE, dropped = merger.dropped, replaced = -1
    cdef const Field* field = old.fields
    cdef const Field* last = field + old.count
    cdef size_t size = 0
    cdef Field* to
    if walk.path and not walk.path.shadows:
        if walk.path != merger.last_path:
            merger.last_path, merger.last_time_slot = walk.path, merger.find_time_slot(rows)
        slot = merger.last_time_slot
    if slot == NEEDS_MERGE or (slot != NO_SLOT and not is_in_known_minute(merger, value_of(&rows.fields[slot]))):
        index_fields(walk, rows)
        merger.merge(rows, old)
        return end_row(rows, &old.meta)
    make_room(rows, old.count + 1)
    to = rows.fields + rows.field_count
    if slot != NO_SLOT:
        replaced = merger.timestamp_key
        to[0] = as_field(replaced, value_of(&rows.fields[slot]).text, TEXT, True)
        size, to = bare_size(rows.keys.items, to), to + 1
    while field < last:
        if <int>field.key != dropped and <int>field.key != replaced:
            size += bare_size(rows.keys.items, field)
            to[0] = field[0]
            to += 1
        field += 1
    rows.field_count, rows.bare_sizes = to - rows.fields, rows.bare_sizes + size
    return end_row(rows, &old.meta)
