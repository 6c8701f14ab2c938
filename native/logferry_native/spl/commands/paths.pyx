"""Commands that remove, keep and set values inside maps, lists and text that holds JSON.

They are given routes. A route is a top-level field's name, and then a step for each level below it.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcmp

from logferry_native.core.keys cimport name_of
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, keep, keep_copy, reserve, view,
)
from logferry_native.core.rows cimport (
    BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Rows, Store, Value, add_row, end_row, event_number_of,
    fill_from, find_field, remove_field, set_field, value_of,
)
from logferry_native.core.text cimport write_json_string
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next
from logferry_native.json.writer cimport write_value
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport MAX_VALUE_SIZE, Scope, fail
from logferry_native.values.loose_json cimport repair_text
from logferry_native.values.wildcards cimport NO_BYTE, matches_wildcards

cdef enum:
    MAX_LEVELS = 64
    # Setting a path in the rows made of one event may copy this many times its size, and then what its batch
    # has left to spare.
    MAX_COPIES = 32
    SPARE_FOR_COPIES = 64 << 20

cdef enum StepKind:
    NAME
    INDEX
    PATTERN  # a name with wildcards
    ELEMENTS  # every element of a list
    LEVELS  # every member or element, one or more levels down

cdef enum Reach:  # how much of a value the routes name
    NOTHING
    PART
    WHOLE


cdef struct Step:
    StepKind kind
    Slice name
    int64_t index
    bint is_last


cdef struct Level:  # a map or list that is being read, and written anew at the end of a buffer
    JsonReader reader
    ReadStatus status
    Slice name
    Value value
    int64_t index
    int64_t length  # Only known for a list, and only if a step counts from the end.
    size_t start


cdef inline bint is_map(const Level* level) noexcept nogil:
    return level.reader.closer == c'}'


cdef bint open_level(Level* level, Scope* scope, Value value, bint counts, Buffer* text) except -1 nogil:
    """False unless the value starts like a map or a list."""
    cdef JsonReader counter
    level.reader.arena, level.reader.scratch = scope.arena, scope.scratch
    if value.kind != NESTED and value.kind != TEXT and value.kind != BYTES:
        return False
    if value.kind != NESTED:
        repair_text(scope, &value.text)
    if not open_reader(&level.reader, value.text, c'{') and not open_reader(&level.reader, value.text, c'['):
        return False
    level.index, level.length, level.start = -1, 0, text.size
    if counts and not is_map(level):
        counter = level.reader
        while read_next(&counter, &level.name, &level.value) == FOUND:
            level.length += 1
    append_byte(text, c'{' if is_map(level) else c'[')
    return True


cdef bint next_member(Level* level) except -1 nogil:
    level.status = read_next(&level.reader, &level.name, &level.value)
    level.index += 1
    return level.status == FOUND


cdef int write_member(const Level* level, Buffer* text) except -1 nogil:
    if text.size > level.start + 1:
        append_byte(text, c',')
    if is_map(level):
        write_json_string(text, level.name)
        append_byte(text, c':')
    return write_value(text, level.value)


cdef int take_text(Scope* scope, Buffer* text, size_t start, Value* value) except -1 nogil:
    if text.size - start > MAX_VALUE_SIZE:
        fail(b"a value would be larger than 128 MiB")
    value.text = between(text.data + start, text.data + text.size)
    text.size = start
    return keep(scope.arena, &value.text)


cdef bint close_level(Level* level, Scope* scope, Value* value, bint changed, Buffer* text) except -1 nogil:
    """Replace the value by what was written, if that differs and the value was valid JSON. Returns whether."""
    if level.status != FINISHED and value.kind == NESTED:
        fail(b"a value is nested too deeply to follow a path into it")
    if level.status != FINISHED or not changed:
        text.size = level.start
        return False
    append_byte(text, level.reader.closer)
    take_text(scope, text, level.start, value)
    return True


cdef inline bint matches_name(const Step* step, Slice name) noexcept nogil:
    if step.kind == NAME:
        return name.size == step.name.size and memcmp(name.data, step.name.data, name.size) == 0
    return step.kind == LEVELS or (
        step.kind == PATTERN and matches_wildcards(name, step.name, c'*', NO_BYTE, NO_BYTE)
    )


cdef bint matches(const Step* step, const Level* level) noexcept nogil:
    if is_map(level):
        return matches_name(step, level.name)
    if step.kind == INDEX:
        return level.index == (step.index + level.length if step.index < 0 else step.index)
    return step.kind == ELEMENTS or step.kind == LEVELS


cdef class RouteCommand(Command):
    cdef Store owner  # of the steps' names
    cdef Scratch step_memory, start_memory, text
    cdef const Step* steps  # every route's, end to end
    cdef const uint32_t* starts  # for each route, the index of its first step
    cdef size_t route_count
    cdef bint counts_back

    def __cinit__(self, *_, **__):
        self.owner, self.step_memory, self.start_memory, self.text = Store(), Scratch(), Scratch(), Scratch()

    cdef int add_route(self, route, bint has_wildcards) except -1:
        cdef uint32_t start = self.step_memory.buffer.size // sizeof(Step)
        cdef Step step
        if not route or not isinstance(route[0], str) or len(route) > MAX_LEVELS:
            raise ValueError(f"a route starts with a name, and has at most {MAX_LEVELS} steps")
        for number, part in enumerate(route, 1):
            step = Step(ELEMENTS, between(NULL, NULL), 0, number == len(route))
            if isinstance(part, str):
                encoded = part.encode()
                step.name = view(encoded)
                keep_copy(&self.owner.rows.arena, &step.name)
                step.kind = NAME if not has_wildcards or "*" not in part else LEVELS if part == "*" else PATTERN
            elif part is not None:
                step.kind, step.index = INDEX, part
                self.counts_back |= step.index < 0
            append(&self.step_memory.buffer, &step, sizeof(step))
        append(&self.start_memory.buffer, &start, sizeof(start))
        self.steps = <const Step*>self.step_memory.buffer.data
        self.starts = <const uint32_t*>self.start_memory.buffer.data
        self.route_count += 1
        return 0


@cython.final
cdef class Prune(RouteCommand):
    cdef bint keeps
    cdef bytes only_with
    cdef int only_with_key
    cdef Scratch named_keys  # for each key, whether a route starts with it
    cdef Scratch pending  # A stack with, for each open level, the ascending indexes of the steps to try on it.

    def __cinit__(self, routes, patterns=(), *, bint keep=False, str only_with=None):
        self.keeps, self.named_keys, self.pending = keep, Scratch(), Scratch()
        self.only_with = None if only_with is None else only_with.encode()
        for route in routes:
            self.add_route(route, False)
        for route in patterns:
            self.add_route(route, True)

    cdef int bind(self, Store store) except -1:
        cdef char* named = reserve(&self.named_keys.buffer, store.keys.count)
        cdef uint32_t key
        cdef size_t route
        for key in range(store.keys.count):
            named[key] = False
            for route in range(self.route_count):
                named[key] |= matches_name(&self.steps[self.starts[route]], name_of(store.keys, key))
        self.only_with_key = -1 if self.only_with is None else key_for(&store.rows.keys, self.only_with.decode())
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const Field* field
        cdef uint32_t index
        cdef Level top
        if self.only_with_key >= 0 and not find_field(row, self.only_with_key):
            return add_row(out, row)
        self.text.buffer.size = self.pending.buffer.size = 0
        append(&self.pending.buffer, self.starts, self.route_count * sizeof(uint32_t))
        top.reader.closer = c'}'
        for index in range(row.count):
            field = &row.fields[index]
            top.name, top.value = name_of(&out.keys, field.key), value_of(field)
            if self.stays(scope, &top, 0, 0) if self.named_keys.buffer.data[field.key] else not self.keeps:
                set_field(out, field.key, top.value)
        return end_row(out, &row.meta)

    cdef Reach follow(self, const Level* level, size_t first) noexcept nogil:
        """Try the pending steps from byte `first` on the level's member, and push the steps for its inside.

        The caller has reserved room for two new steps for each.
        """
        cdef Buffer* pending = &self.pending.buffer
        cdef const uint32_t* tried = <const uint32_t*>(pending.data + first)
        cdef uint32_t* end = <uint32_t*>(pending.data + pending.size)
        cdef uint32_t* to = end
        while tried < end:
            if matches(&self.steps[tried[0]], level):
                if self.steps[tried[0]].is_last:
                    return WHOLE
                if self.steps[tried[0]].kind == LEVELS and (to == end or to[-1] != tried[0]):
                    to[0] = tried[0]
                    to += 1
                to[0] = tried[0] + 1
                to += 1
            tried += 1
        pending.size = <char*>to - pending.data
        return PART if to > end else NOTHING

    cdef bint stays(self, Scope* scope, Level* level, size_t first, int depth) except -1 nogil:
        """Whether the level's member stays. Its value is pruned in place."""
        cdef size_t end = self.pending.buffer.size
        reserve(&self.pending.buffer, 2 * (end - first))
        cdef Reach reach = self.follow(level, first)
        cdef bint pruned = reach == PART and self.prune(scope, &level.value, end, depth + 1)
        self.pending.buffer.size = end
        return (reach == WHOLE or pruned) if self.keeps else reach != WHOLE

    cdef bint prune(self, Scope* scope, Value* value, size_t first, int depth) except -1 nogil:
        """Returns whether the routes name anything in the value."""
        cdef Buffer* text = &self.text.buffer
        cdef bint named = False
        cdef const char* before
        cdef Level level
        if not open_level(&level, scope, value[0], self.counts_back, text):
            return False
        if depth > MAX_LEVELS:
            fail(b"a wildcard would have to search more than 64 levels of a value")
        while next_member(&level):
            before = level.value.text.data
            if self.stays(scope, &level, first, depth):
                write_member(&level, text)
                named |= self.keeps or level.value.text.data != before
            else:
                named |= not self.keeps
        if not close_level(&level, scope, value, named, text):
            return False
        if self.keeps:
            value.kind = NESTED
        return True


cdef struct Edit:
    Value value
    bint removes
    bint creates  # Missing maps and members are added.
    bint changed


@cython.final
cdef class Place(RouteCommand):
    cdef str source, flat_name
    cdef bint overwrite, absent_removes
    cdef Scratch roots  # for each route, the key of its field
    cdef int source_key, flat_key
    cdef int64_t event_number
    cdef size_t event_room, spare_room

    def __cinit__(
        self, str source not None, routes, str flat_name not None, *, bint overwrite=True, bint absent_removes=False
    ):
        self.source, self.flat_name, self.roots = source, flat_name, Scratch()
        self.overwrite, self.absent_removes = overwrite, absent_removes
        for route in routes:
            self.add_route(route, False)
        if not self.route_count:
            raise ValueError("a path has at least one route")

    cdef int bind(self, Store store) except -1:
        cdef int* roots = <int*>reserve(&self.roots.buffer, self.route_count * sizeof(int))
        cdef Slice name
        self.source_key = key_for(&store.rows.keys, self.source)
        self.flat_key = key_for(&store.rows.keys, self.flat_name)
        for route in range(self.route_count):
            name = self.steps[self.starts[route]].name
            roots[route] = key_for(&store.rows.keys, name.data[:name.size].decode())
        self.event_number, self.spare_room = -1, SPARE_FOR_COPIES
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const Field* source = find_field(row, self.source_key)
        cdef Edit edit
        if not source and not self.absent_removes:
            return add_row(out, row)
        self.text.buffer.size = 0
        edit.removes = not source
        if source:
            edit.value = value_of(source)
        fill_from(out, row, self.source_key)
        if not self.replace(scope, row, out, &edit) and source and not self.create(scope, row, out, &edit):
            set_field(out, self.flat_key, edit.value)
        return end_row(out, &row.meta)

    cdef bint replace(self, Scope* scope, const Row* row, Rows* out, Edit* edit) except -1 nogil:
        """Edit the path by every route, so that no old value hides behind another. Returns whether it exists."""
        cdef const int* roots = <const int*>self.roots.buffer.data
        cdef const Field* field
        cdef const Step* step
        cdef bint exists = False
        cdef size_t route
        cdef Value value
        edit.creates = False
        for route in range(self.route_count):
            field, step = find_field(row, roots[route]), &self.steps[self.starts[route]]
            if not field:
                continue
            if step.is_last and edit.removes:
                remove_field(out, field.key)
                continue
            if not step.is_last:
                self.charge_for_copy(row, field.size)
            value, edit.changed = value_of(field), False
            exists |= self.put(scope, &value, step, edit)
            if edit.changed and self.overwrite:
                set_field(out, field.key, value)
        return exists

    cdef bint create(self, Scope* scope, const Row* row, Rows* out, Edit* edit) except -1 nogil:
        """Add the path to the first field that can take it, or else as the last route's field."""
        cdef const int* roots = <const int*>self.roots.buffer.data
        cdef const Field* field
        cdef size_t route
        cdef Value value
        edit.creates = True
        for route in range(self.route_count):
            field = find_field(row, roots[route])
            if field:
                value = value_of(field)
            elif route + 1 == self.route_count:
                value.kind = JSON_NULL
            else:
                continue
            if self.put(scope, &value, &self.steps[self.starts[route]], edit):
                set_field(out, roots[route], value)
                return True
        return False

    cdef bint put(self, Scope* scope, Value* value, const Step* step, Edit* edit) except -1 nogil:
        """Edit the value that `step` led to. Returns whether an expression would now read the new value there.

        Every repeat of a key is edited, but the last one decides the result, as it does for expressions.
        """
        cdef Buffer* text = &self.text.buffer
        cdef bint reached = False, met = False, changed = False
        cdef Level level
        if step.is_last:
            value[0], edit.changed = edit.value, True
            return True
        step += 1
        if value.kind == JSON_NULL:
            return edit.creates and self.wrap(scope, value, step, edit)
        if not open_level(&level, scope, value[0], self.counts_back, text):
            return False
        while next_member(&level):
            if matches(step, &level):
                edit.changed, met = False, True
                reached = self.put(scope, &level.value, step, edit)
                changed |= edit.changed
                if step.is_last and edit.removes:
                    continue
            write_member(&level, text)
        if edit.creates and not met and is_map(&level) and step.kind == NAME:
            level.name, level.value.kind = step.name, JSON_NULL
            reached = changed = self.put(scope, &level.value, step, edit)
            if reached:
                write_member(&level, text)
        edit.changed = close_level(&level, scope, value, changed, text)
        return reached and edit.changed

    cdef bint wrap(self, Scope* scope, Value* value, const Step* first, Edit* edit) except -1 nogil:
        """Make the maps that lead by the steps from `first` to the new value. A list cannot be made."""
        cdef Buffer* text = &self.text.buffer
        cdef size_t start = text.size
        cdef const Step* step = first
        while True:
            if step.kind != NAME:
                text.size = start
                return False
            append_byte(text, c'{')
            write_json_string(text, step.name)
            append_byte(text, c':')
            if step.is_last:
                break
            step += 1
        write_value(text, edit.value)
        while step >= first:
            append_byte(text, c'}')
            step -= 1
        take_text(scope, text, start, value)
        value.kind, edit.changed = NESTED, True
        return True

    cdef int charge_for_copy(self, const Row* row, size_t size) except -1 nogil:
        if event_number_of(row) != self.event_number:
            self.event_number, self.event_room = event_number_of(row), MAX_COPIES * <size_t>row.size
        if size <= self.event_room:
            self.event_room -= size
        elif size <= self.spare_room:
            self.spare_room -= size
        else:
            fail(b"setting a path after expand-values would take too much memory; set a top-level field")
        return 0
