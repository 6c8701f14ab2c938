"""The groups of one window of `aggregate`, and the journal that saves them.

A journal's record is a type, a group's key, and either one event's samples or the group's whole state, which
replaces what came before. Each segment has its events, and as many bytes of states from a sweep over all groups.
So saving costs time by the event and not by the table, and what precedes a complete sweep can be deleted.
"""

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, is_same, keep, malformed, reserve, resize,
    to_bytes,
)
from logferry_native.core.rows cimport (
    JSON_NULL, NESTED, Field, Kind, Metadata, Row, Store, Value, end_row, find_field, set_field, true_value, value_of,
)
from logferry_native.core.varints cimport read_bytes, read_number, read_text, write_number, write_text
from logferry_native.events.batch cimport Batch, seal
from logferry_native.events.objects cimport from_origin, from_python, key_for
from logferry_native.reduce.accumulators cimport (
    ABSENT, AVG, COUNT, DISTINCT, FRACTIONAL, HASH, NOT_A_NUMBER, SUM, WHOLE, Form, Function, Sample, Word, accumulate,
    give_result, has_sketch, hash_text, mix, sample_of, word_count,
)
from logferry_native.reduce.sketches cimport reserve_words, sketch_size, words_of
from logferry_native.reduce.times cimport TimeReader, event_time, time_reader
from logferry_native.values.datum cimport UNKNOWN, Datum, Scope, store

import os

cdef enum:
    EVENT = 0
    STATE = 1
    LEAST_SWEEP = 4096  # The bytes of states in a segment, at least, so that a trickle leaves few segments.
    # The words of a group, which its accumulators follow.
    EVENTS = 0  # Zero once its row has been taken.
    DIGEST = 1  # The sum of the hashes of its events' origins.
    HEADER = 2

cdef uint64_t SEED = int.from_bytes(os.urandom(8), "little")  # so that a log cannot choose keys that collide
cdef bytes OVERFLOW = b"\xff" + bytes(64)  # Its first byte is the overflow group's key. No Kind has that number.


cdef struct Accumulator:
    Function function
    size_t offset  # in a group's words


cdef struct Column:
    const Row* rows
    int key


cdef inline Slice overflow_key():
    cdef const char* data = OVERFLOW
    return between(data, data + 1)


cdef inline int write_sample(Buffer* out, Sample sample) except -1:
    if sample.form == WHOLE and 0 <= sample.word.integer < 1LL << 56:
        return write_number(out, sample.word.bits << 2 | WHOLE)
    if sample.form == ABSENT or sample.form == NOT_A_NUMBER:
        return append_byte(out, ABSENT)
    append_byte(out, sample.form << 2)
    return append(out, &sample.word, 8)


cdef inline int read_word(Slice* rest, void* word) except -1:
    cdef Slice part
    read_bytes(rest, 8, &part)
    memcpy(word, part.data, 8)
    return 0


cdef inline int read_sample(Slice* rest, Sample* sample) except -1:
    cdef uint64_t head
    read_number(rest, &head)
    if head & 3 or not head:
        sample.form, sample.word.bits = <Form>(head & 3), head >> 2
        return 0
    read_word(rest, &sample.word)
    if head >> 2 > HASH or (head >> 2 == FRACTIONAL and not isfinite(sample.word.real)):
        malformed()
    sample.form = <Form>(head >> 2)
    return 0


@cython.final
cdef class Groups:
    cdef Buffer layout, words, keys, key_ends, journal
    cdef const Accumulator* accumulators
    cdef size_t accumulator_count, width, count, sketch_bytes
    cdef uint32_t* slots  # A hash table, at most half full. Each holds a group's index plus one, or zero.
    cdef size_t slot_count
    cdef size_t swept, sweep_end, taken
    cdef readonly int64_t newest

    def __cinit__(self, functions):
        cdef Accumulator accumulator
        self.width, self.newest = HEADER, -1
        for function in functions:
            if not COUNT <= function <= DISTINCT:
                raise ValueError(f"there is no accumulator {function}")
            accumulator.function, accumulator.offset = function, self.width
            append(&self.layout, &accumulator, sizeof(accumulator))
            self.width += word_count(accumulator.function)
            self.accumulator_count += 1
        self.accumulators = <const Accumulator*>self.layout.data
        self.grow_slots()

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.count if self.sketch_bytes else 0):
            self.clear(self.group(index))
        free(self.layout.data)
        free(self.words.data)
        free(self.keys.data)
        free(self.key_ends.data)
        free(self.journal.data)
        free(self.slots)

    def __len__(self):
        return self.count - self.taken

    @property
    def nbytes(self):
        return self.words.size + self.keys.size + self.key_ends.size + 4 * self.slot_count + self.sketch_bytes

    cdef inline Word* group(self, size_t index) noexcept:
        return <Word*>self.words.data + index * self.width

    cdef inline Slice key(self, size_t index) noexcept:
        cdef const uint32_t* ends = <const uint32_t*>self.key_ends.data
        return between(self.keys.data + (ends[index - 1] if index else 0), self.keys.data + ends[index])

    cdef inline uint32_t* slot_for(self, Slice key) noexcept:
        cdef size_t at = hash_text(key, SEED) & (self.slot_count - 1)
        while self.slots[at] and not is_same(self.key(self.slots[at] - 1), key):
            at = (at + 1) & (self.slot_count - 1)
        return &self.slots[at]

    cdef int grow_slots(self) except -1:
        cdef size_t index, count = 2 * self.slot_count or 4
        self.slots, self.slot_count = <uint32_t*>resize(self.slots, 4 * count), count
        memset(self.slots, 0, 4 * count)
        for index in range(self.count):
            self.slot_for(self.key(index))[0] = index + 1
        return 0

    cdef Word* find_or_add(self, Slice* key, size_t limit) except NULL:
        """A new key past the limit is replaced by the overflow group's."""
        cdef uint32_t* slot = self.slot_for(key[0])
        cdef uint32_t end
        if not slot[0] and (self.count >= limit or self.keys.size + key.size >= UINT32_MAX):
            key[0] = overflow_key()
            slot = self.slot_for(key[0])
        if slot[0]:
            return self.group(slot[0] - 1)
        memset(reserve(&self.words, 8 * self.width), 0, 8 * self.width)
        append(&self.keys, key.data, key.size)
        end = self.keys.size
        append(&self.key_ends, &end, 4)
        self.words.size += 8 * self.width
        self.count += 1
        slot[0] = self.count
        if 2 * self.count > self.slot_count:
            self.grow_slots()
        return self.group(self.count - 1)

    cdef void clear(self, Word* group) noexcept:
        cdef size_t index
        for index in range(self.accumulator_count):
            if has_sketch(self.accumulators[index].function):
                self.sketch_bytes -= sketch_size(group[self.accumulators[index].offset].sketch)
                free(group[self.accumulators[index].offset].sketch)
        memset(group, 0, 8 * self.width)

    cdef int write_state(self, size_t number) except -1:
        cdef const Word* group = self.group(number)
        cdef const Word* words
        cdef size_t index, word
        append_byte(&self.journal, STATE)
        write_text(&self.journal, self.key(number))
        write_number(&self.journal, group[EVENTS].bits)
        if not group[EVENTS].bits:
            return 0
        append(&self.journal, &group[DIGEST], 8)
        for index in range(self.accumulator_count):
            words = group + self.accumulators[index].offset
            if not has_sketch(self.accumulators[index].function):
                for word in range(word_count(self.accumulators[index].function)):
                    write_number(&self.journal, words[word].bits)
            elif words.sketch:
                write_number(&self.journal, words.sketch.count)
                append(&self.journal, words_of(words.sketch), 8 * words.sketch.count)
            else:
                write_number(&self.journal, 0)
        return 0

    cdef int read_state(self, Slice* rest, Word* group) except -1:
        cdef Word* words
        cdef size_t index, word
        cdef uint64_t count
        cdef Slice part
        self.clear(group)
        read_number(rest, &group[EVENTS].bits)
        if not group[EVENTS].bits:
            return 0
        read_word(rest, &group[DIGEST])
        for index in range(self.accumulator_count):
            words = group + self.accumulators[index].offset
            if not has_sketch(self.accumulators[index].function):
                for word in range(word_count(self.accumulators[index].function)):
                    read_number(rest, &words[word].bits)
                # No real sum comes near the ends of its 128 bits, where an addition could overflow.
                if self.accumulators[index].function == SUM and not -(1LL << 62) <= words[1].integer < 1LL << 62:
                    malformed()
                continue
            read_number(rest, &count)
            if count > rest.size // 8:
                malformed()
            if count:
                read_bytes(rest, 8 * count, &part)
                reserve_words(&words.sketch, count, &self.sketch_bytes)
                memcpy(words_of(words.sketch), part.data, part.size)
                words.sketch.count = count
        return 0

    def segment(self):
        cdef size_t until = self.journal.size + max(self.journal.size, <size_t>LEAST_SWEEP)
        cdef bint begins = self.swept == self.sweep_end
        if begins:  # Groups that are added later have all their events in the segments that are kept.
            self.swept, self.sweep_end = 0, self.count
        while self.swept < self.sweep_end and self.journal.size < until:
            self.write_state(self.swept)
            self.swept += 1
        data = to_bytes(contents(&self.journal))
        free(self.journal.data)
        memset(&self.journal, 0, sizeof(Buffer))
        return data, begins, self.swept == self.sweep_end

    def load(self, bytes segment not None):
        cdef Scratch padded = Scratch()
        cdef Slice rest, key
        cdef uint64_t record, origin
        cdef Word* group
        cdef Sample sample
        cdef size_t index
        append(&padded.buffer, <const char*>segment, len(segment))
        rest = contents(&padded.buffer)
        while rest.size:
            read_number(&rest, &record)
            read_text(&rest, &key)
            group = self.find_or_add(&key, UINT32_MAX)
            if record == STATE:
                self.read_state(&rest, group)
                continue
            read_word(&rest, &origin)
            group[EVENTS].bits += 1
            group[DIGEST].bits += origin
            for index in range(self.accumulator_count):
                read_sample(&rest, &sample)
                if sample.form == HASH and self.accumulators[index].function != DISTINCT:
                    malformed()
                accumulate(
                    self.accumulators[index].function, group + self.accumulators[index].offset, sample,
                    &self.sketch_bytes,
                )

    def take_rows(self, size_t most, constants, by, results, origin):
        cdef Store output = Store()
        cdef Scratch outputs = Scratch()
        cdef Scope scope
        cdef Metadata meta
        cdef Output each
        cdef Word* group
        scope.arena, meta.tag = &output.rows.arena, 0
        from_origin(scope.arena, origin, &meta)
        for name, constant in constants.items():
            each.key, each.source = key_for(&output.rows.keys, name), CONSTANT
            from_python(scope.arena, constant, &each.value)
            append(&outputs.buffer, &each, sizeof(each))
        for name in by:
            each.key, each.source = key_for(&output.rows.keys, name), KEY_PART
            append(&outputs.buffer, &each, sizeof(each))
        for name, function, number, fraction in results:
            each.key, each.source = key_for(&output.rows.keys, name), RESULT
            each.function, each.fraction, each.offset = function, fraction, EVENTS
            wanted, found = SUM if function == AVG else function, COUNT
            if number is not None:
                number = range(self.accumulator_count)[number]
                found, each.offset = self.accumulators[<size_t>number].function, self.accumulators[<size_t>number].offset
            if wanted != found:
                raise ValueError(f"{name} needs the accumulator {wanted}, not {found}")
            append(&outputs.buffer, &each, sizeof(each))
        while self.taken < self.count and output.rows.count < most:
            group = self.group(self.taken)
            if group[EVENTS].bits:
                add_group_row(output, &scope, contents(&outputs.buffer), self.key(self.taken), group, &meta)
                self.clear(group)
                self.write_state(self.taken)
            self.taken += 1
        return seal(output)


cdef enum Source:
    CONSTANT
    KEY_PART
    RESULT


cdef struct Output:  # One field of a row.
    uint32_t key
    Source source
    Value value
    Function function
    size_t offset
    double fraction


cdef int add_group_row(Store output, Scope* scope, Slice outputs, Slice key, const Word* group, Metadata* meta) except -1:
    """The row's id comes from its events' origins and from its fields, so only the same row has it again."""
    cdef const Output* each
    cdef bint is_overflow = is_same(key, overflow_key())
    cdef Value value
    cdef Datum result
    cdef uint64_t kind
    cdef size_t index
    meta.offset, meta.branch, meta.position = group[DIGEST].bits >> 1, hash_text(key, 1), output.rows.count
    for index in range(outputs.size // sizeof(Output)):
        each = <const Output*>outputs.data + index
        if each.source == CONSTANT:
            value = each.value
        elif each.source == KEY_PART:
            if is_overflow:
                continue
            read_number(&key, &kind)
            if kind == JSON_NULL:
                continue
            if kind > NESTED:
                malformed()
            read_text(&key, &value.text)
            value.kind = <Kind>kind
            keep(scope.arena, &value.text)
        else:
            give_result(scope, each.function, group + each.offset, each.fraction, &result)
            if result.type == UNKNOWN:
                continue
            store(scope, &result, &value)
            meta.branch = hash_text(value.text, meta.branch + index)
        set_field(&output.rows, each.key, value)
    if is_overflow:
        set_field(&output.rows, key_for(&output.rows.keys, "overflow"), true_value())
    return end_row(&output.rows, meta)


cdef inline uint64_t hash_origin(const Metadata* meta) noexcept:
    cdef uint64_t[2] stream
    memcpy(stream, meta.stream.id, 16)
    return mix(mix(mix(mix(stream[0], 1), stream[1]), meta.offset), meta.branch)


cdef int find_columns(Buffer* out, list columns, size_t count) except -1:
    cdef Batch batch
    cdef Column column
    for batch, name in columns:
        if <size_t>len(batch) != count:
            raise ValueError(f"a column has {len(batch)} events, not {count}")
        column.rows, column.key = batch.rows, batch.key_of(name)
        append(out, &column, sizeof(column))
    return 0


def add_to_groups(Batch batch not None, list by, list arguments, int64_t window, size_t max_groups, groups_at):
    cdef Scratch found = Scratch(), scratch = Scratch()
    cdef size_t index, number, by_count = len(by), argument_count = len(arguments), overflowed = 0, not_numbers = 0
    cdef TimeReader times = time_reader(batch.key_of("timestamp"))
    cdef int64_t start = -window, millis
    cdef Groups groups = None
    cdef const Column* column
    cdef const Field* field
    cdef Slice key
    cdef Word* group
    cdef Sample sample
    cdef uint64_t origin
    cdef bint lacks_number
    cdef dict touched = {}
    if window < 1:
        raise ValueError("a window is at least 1 ms")
    find_columns(&found.buffer, by + arguments, batch.count)
    reserve(&scratch.buffer, 1)
    for index in range(batch.count):
        millis = max(event_time(&times, &batch.rows[index]) // 1000, 0)
        if not start <= millis < start + window:
            start = millis - millis % window
            groups = touched.get(start)
            if groups is None:
                groups = touched[start] = groups_at(start)
                if groups is None or groups.accumulator_count != argument_count:
                    raise ValueError("the groups need one accumulator for each argument")
        groups.newest = max(groups.newest, millis)

        column, scratch.buffer.size = <const Column*>found.buffer.data, 0
        for number in range(by_count):
            field = find_field(&column.rows[index], column.key)
            append_byte(&scratch.buffer, field.kind if field else JSON_NULL)
            if field and field.kind != JSON_NULL:
                write_text(&scratch.buffer, value_of(field).text)
            column += 1
        key = contents(&scratch.buffer)
        group = groups.find_or_add(&key, max_groups)
        overflowed += key.data != scratch.buffer.data

        origin, lacks_number = hash_origin(&batch.rows[index].meta), False
        group[EVENTS].bits += 1
        group[DIGEST].bits += origin
        append_byte(&groups.journal, EVENT)
        write_text(&groups.journal, key)
        append(&groups.journal, &origin, 8)
        for number in range(argument_count):
            sample = sample_of(groups.accumulators[number].function, find_field(&column.rows[index], column.key))
            accumulate(
                groups.accumulators[number].function, group + groups.accumulators[number].offset, sample,
                &groups.sketch_bytes,
            )
            write_sample(&groups.journal, sample)
            lacks_number |= sample.form == NOT_A_NUMBER
            column += 1
        not_numbers += lacks_number
    return list(touched), overflowed, not_numbers
