"""Commands that keep, drop, rename, pack and expand fields."""

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t
from libc.string cimport memcpy

from logferry_native.core.keys cimport add_key, find_key, name_of
from logferry_native.core.memory cimport Scratch, Slice, append, append_byte, contents, keep, reserve, view
from logferry_native.core.rows cimport (
    NESTED, Field, Metadata, Row, Rows, Store, Value, add_row, as_value, bare_size, branch_off, drop_row,
    end_row, event_number_of, fill_from, find_field, has_field, line_size, make_room, new_row, row_size,
    set_field, value_of,
)
from logferry_native.core.text cimport write_json_string
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next
from logferry_native.json.writer cimport write_object, write_value
from logferry_native.spl.commands.base cimport Command
from logferry_native.spl.nodes cimport ExprNode
from logferry_native.values.datum cimport STRING, Datum, Scope, fail
from logferry_native.values.loose_json cimport repair_text
from logferry_native.values.regex cimport MATCHED, Regex
from logferry_native.values.wildcards cimport NO_BYTE, matches_wildcards

cdef enum:
    MAX_EXPANSION = 10_000
    # The rows made of one event may take this many times its size, and then what its batch has left to spare.
    MAX_ROWS_GROWTH = 32
    SPARE_FOR_ROWS = 64 << 20


cdef struct Move:
    int old
    uint32_t new


cdef inline int add_kept_fields(Rows* out, const Row* row, const char* stays) except -1 nogil:
    """Add the row with only the fields whose keys are set in `stays`.

    Its keys are distinct, so set_field's check is skipped.
    """
    cdef const Field* field = row.fields
    cdef const Field* last = field + row.count
    cdef size_t size = row_size(&out.keys, row) - line_size(0, row.count), count = 0
    cdef Field* kept
    cdef Row* shorter
    while field < last and stays[field.key]:
        field, count = field + 1, count + 1
    while field < last and not stays[field.key]:
        size -= bare_size(out.keys.items, field)
        field += 1
    if field == last:  # Only the last fields go, as the source of a parse does, so the rest need no copy.
        shorter = new_row(out)
        shorter[0] = row[0]
        shorter.count, shorter.size = count, min(line_size(size, count), <size_t>UINT32_MAX)
        return 0
    make_room(out, row.count)
    memcpy(out.fields, row.fields, count * sizeof(Field))
    kept = out.fields + count
    while field < last:
        if stays[field.key]:
            kept[0] = field[0]
            kept += 1
        else:
            size -= bare_size(out.keys.items, field)
        field += 1
    out.field_count, out.bare_sizes = kept - out.fields, size
    return end_row(out, &row.meta)


@cython.final
cdef class Reshape(Command):
    cdef list moves, dropped, patterns
    cdef bint keep_matching
    cdef Scratch bound_moves, stays

    def __cinit__(self, moves=(), dropped=(), patterns=(), *, bint keep_matching=False):
        self.moves, self.keep_matching = list(moves), keep_matching
        self.dropped, self.patterns = [name.encode() for name in dropped], [text.encode() for text in patterns]
        self.bound_moves, self.stays = Scratch(), Scratch()

    cdef int bind(self, Store store) except -1:
        cdef uint32_t key, key_count = store.keys.count
        cdef char* stays = reserve(&self.stays.buffer, key_count)
        cdef Slice pattern
        cdef Move move
        cdef int found
        for key in range(key_count):
            stays[key] = not self.keep_matching
        for text in self.patterns:
            pattern = view(text)
            for key in range(key_count):
                if matches_wildcards(name_of(store.keys, key), pattern, c'*', NO_BYTE, NO_BYTE):
                    stays[key] = self.keep_matching
        for name in self.dropped:
            found = find_key(store.keys, view(name))
            if found >= 0:
                stays[found] = False
        self.bound_moves.buffer.size = 0
        for new, old in self.moves:
            encoded = old.encode()
            move = Move(find_key(store.keys, view(encoded)), key_for(&store.rows.keys, new))
            append(&self.bound_moves.buffer, &move, sizeof(move))
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const Move* moves = <const Move*>self.bound_moves.buffer.data
        cdef const char* stays = self.stays.buffer.data
        cdef const Field* field
        cdef size_t index
        if not self.bound_moves.buffer.size:
            return add_kept_fields(out, row, stays)
        for index in range(self.bound_moves.buffer.size // sizeof(Move)):
            field = find_field(row, moves[index].old)
            if field:
                set_field(out, moves[index].new, value_of(field))
        for index in range(row.count):
            field = &row.fields[index]
            if stays[field.key] and not has_field(out, field.key):
                set_field(out, field.key, value_of(field))
        return end_row(out, &row.meta)


@cython.final
cdef class Pack(Command):
    cdef str target
    cdef bytes strip
    cdef Regex included, excluded
    cdef bint keeps
    cdef Store packed
    cdef Scratch packed_keys  # for each key, its id in `packed`, or -1
    cdef uint32_t target_key

    def __cinit__(self, str target not None, Regex included, Regex excluded, str strip not None, bint keep):
        self.target, self.included, self.excluded, self.keeps = target, included, excluded, keep
        self.strip, self.packed_keys = strip.encode(), Scratch()

    cdef int bind(self, Store store) except -1:
        cdef int* packed_keys = <int*>reserve(&self.packed_keys.buffer, store.keys.count * sizeof(int))
        cdef Slice name, found
        self.packed = Store()
        for key in range(store.keys.count):
            name, packed_keys[key] = name_of(store.keys, key), -1
            if self.included is not None and self.included.search(name, name.data, &found) != MATCHED:
                continue
            if self.excluded is not None and self.excluded.search(name, name.data, &found) == MATCHED:
                continue
            stripped = name.data[:name.size].removeprefix(self.strip)
            packed_keys[key] = add_key(&self.packed.rows.keys, view(stripped))
        self.target_key = key_for(&store.rows.keys, self.target)
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const int* packed_keys = <const int*>self.packed_keys.buffer.data
        cdef Rows* packed = &self.packed.rows
        cdef const Field* field
        cdef uint32_t index
        cdef int key
        cdef Slice text
        for index in range(row.count):
            field = &row.fields[index]
            key = packed_keys[field.key]
            if key >= 0 and not has_field(packed, key):
                set_field(packed, key, value_of(field))
                if not self.keeps:
                    continue
            set_field(out, field.key, value_of(field))
        scope.scratch.size = 0
        write_object(scope.scratch, &packed.keys, packed.fields, packed.field_count)
        drop_row(packed)
        text = contents(scope.scratch)
        keep(scope.arena, &text)
        set_field(out, self.target_key, as_value(text, NESTED))
        return end_row(out, &row.meta)


@cython.final
cdef class Expand(Command):
    cdef ExprNode members
    cdef str target, dropped
    cdef size_t limit
    cdef int target_key, dropped_key
    cdef int64_t event_number
    cdef size_t event_room, spare_room

    def __cinit__(self, ExprNode members not None, str target not None, str dropped, size_t limit):
        self.members, self.target, self.dropped, self.limit = members, target, dropped, limit

    cdef int bind(self, Store store) except -1:
        self.target_key = key_for(&store.rows.keys, self.target)
        self.dropped_key = -1 if self.dropped is None else key_for(&store.rows.keys, self.dropped)
        self.event_number, self.spare_room = -1, SPARE_FOR_ROWS
        return self.members.bind(store)

    cdef int charge_for_copy(self, const Row* row) except -1 nogil:
        """Rows that an earlier command made of one event share its room, so that expansions cannot multiply."""
        cdef size_t size = sizeof(Row) + (row.count + 1) * sizeof(Field)
        if event_number_of(row) != self.event_number:
            self.event_number, self.event_room = event_number_of(row), MAX_ROWS_GROWTH * <size_t>row.size
        if size <= self.event_room:
            self.event_room -= size
        elif size <= self.spare_room:
            self.spare_room -= size
        else:
            fail(b"expand-values would take too much memory; drop fields before it, or give it a -limit")
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef size_t before = out.count
        cdef Metadata meta = row.meta
        cdef Datum members
        cdef JsonReader reader
        cdef Slice name
        cdef Value value
        cdef ReadStatus status
        self.members.evaluate(scope, &members)
        if members.type >= STRING:
            repair_text(scope, &members.text)
        reader.arena, reader.scratch = scope.arena, scope.scratch
        if members.type < STRING or not (
            open_reader(&reader, members.text, c'[') or open_reader(&reader, members.text, c'{')
        ):
            return add_row(out, row)
        while True:
            status = read_next(&reader, &name, &value)
            if status != FOUND:
                break
            if self.limit and out.count - before == self.limit:
                continue
            if out.count - before == MAX_EXPANSION:
                fail(b"expand-values would make more than 10,000 events of one")
            self.charge_for_copy(row)
            if reader.closer == c'}':
                wrap_member(scope, name, &value)
            fill_from(out, row, self.dropped_key)
            set_field(out, self.target_key, value)
            meta.branch = branch_off(row.meta.branch, out.count - before + 1)
            end_row(out, &meta)
        if status != FINISHED or out.count == before:
            out.count = before
            add_row(out, row)
        return 0


cdef int wrap_member(Scope* scope, Slice name, Value* value) except -1 nogil:
    scope.scratch.size = 0
    append_byte(scope.scratch, c'{')
    write_json_string(scope.scratch, name)
    append_byte(scope.scratch, c':')
    write_value(scope.scratch, value[0])
    append_byte(scope.scratch, c'}')
    value[0] = as_value(contents(scope.scratch), NESTED)
    return keep(scope.arena, &value.text)
