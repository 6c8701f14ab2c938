"""What all formats share: the loop over a batch, and turning the parts of a line into fields and times."""

from libc.stdio cimport snprintf
from libc.string cimport memset, strlen

from logferry_native.core.keys cimport add_key, next_key
from logferry_native.core.memory cimport Buffer, between, contents, keep, take
from logferry_native.core.rows cimport (
    BYTES, NESTED, NUMBER, TEXT, Field, Store, add_row, as_value, drop_row, end_row, find_field, has_field, set_field,
    value_of,
)
from logferry_native.core.text cimport is_digit
from logferry_native.events.batch cimport derive, pick_from, seal
from logferry_native.events.objects cimport key_for
from logferry_native.json.writer cimport write_object
from logferry_native.parse.clashes cimport rename_extracted
from logferry_native.parse.formats.cursor cimport take_decimal
from logferry_native.parse.syslog.words cimport after, byte_at, is_nil
from logferry_native.values.timestamps cimport in_range, local_seconds, put_timestamp, read_parts

import time

from logferry_native.parse.syslog.local_times import minute_near
from logferry_native.values.zones import zone_named

cdef const char** SEVERITY_NAMES = [b"emerg", b"alert", b"crit", b"err", b"warning", b"notice", b"info", b"debug"]


cdef bint as_number(Slice text, Value* number) noexcept nogil:
    """Whether all of the text is a decimal number. JSON allows no leading zeros, so they are dropped."""
    cdef Slice rest = text
    if not take_decimal(&rest, &text) or rest.size:
        return False
    while text.data[0] == c'0' and is_digit(byte_at(text, 1)):
        text = after(text, 1)
    number[0] = as_value(text, NUMBER)
    return not (text.data[0] == c'-' and text.data[1] == c'0' and is_digit(byte_at(text, 2)))


cdef class Format:
    FIELDS = ()
    ORIGIN_FIELDS = ()
    TAKES_GIL = False

    def __cinit__(self, str timezone=None):
        assert len(self.FIELDS) <= MOST_FIELDS
        self.zone = None if timezone is None else zone_named(timezone)
        self.abbreviations = Abbreviations(self.zone)
        self.field_text, self.target_json = Scratch(), Scratch()

    def parse(self, Batch batch not None, str source not None, str target, bint keep_source, Merger merger not None):
        cdef Store parsed = derive(batch), unmatched = pick_from(batch)
        cdef int source_key = batch.key_of(source)
        cdef int target_key = -1 if target is None else key_for(&parsed.rows.keys, target)
        cdef int64_t now = int(time.time()) // 60 * 60
        if now != self.now:
            self.now = now
            memset(self.minutes, 0, sizeof(self.minutes))
        self.rows = &parsed.rows
        for index, name in enumerate(self.FIELDS):
            self.keys[index] = key_for(&self.rows.keys, name)
        self.timestamp_key = key_for(&self.rows.keys, "timestamp")
        self.severity_key = key_for(&self.rows.keys, "severity")
        merger.bind(parsed, -1 if keep_source else source_key)
        self.begin_batch()
        if self.needs_gil:
            self.read_rows(batch, source_key, target_key, merger, &unmatched.rows)
        else:
            with nogil:
                self.read_rows(batch, source_key, target_key, merger, &unmatched.rows)
        return seal(parsed), seal(unmatched)

    cdef int read_rows(self, Batch batch, int source, int target, Merger merger, Rows* unmatched) except -1 nogil:
        cdef Rows* rows = self.rows
        cdef Buffer* buffer = &self.target_json.buffer
        cdef const Field* field
        cdef const Row* row
        cdef Slice nested
        cdef size_t index
        for index in range(batch.count):
            row = &batch.rows[index]
            field = find_field(row, source)
            if not (field and field.kind <= BYTES and self.read(value_of(field).text)):
                drop_row(rows)
                add_row(unmatched, row)
                continue
            if target < 0:
                merger.merge(rows, row)
            else:
                buffer.size = 0
                write_object(buffer, &rows.keys, rows.fields, rows.field_count)
                nested = contents(buffer)
                keep(&rows.arena, &nested)
                drop_row(rows)
                merger.merge_map(rows, row, target, as_value(nested, NESTED))
            end_row(rows, &row.meta)
        return 0

    cdef bint read(self, Slice line) except -1 nogil:
        """Put the line's fields. Return False if it is not in this format; what was put is then discarded."""
        return False

    cdef int begin_batch(self) except -1:
        return 0

    cdef int put_value(self, int field, Value value) except -1 nogil:
        return set_field(self.rows, self.keys[field], value)

    cdef int put_text(self, int field, Slice text) except -1 nogil:
        """Put the text even if it is empty or `-`, as a message may be."""
        return set_field(self.rows, self.keys[field], as_value(text, TEXT))

    cdef int put(self, int field, Slice text) except -1 nogil:
        """Put the text, unless it is empty or `-`."""
        if text.size and not is_nil(text):
            set_field(self.rows, self.keys[field], as_value(text, TEXT))
        return 0

    cdef int put_copy(self, int field, Slice text) except -1 nogil:
        """Like `put`, for text that is not part of the line, such as that of `field_text`."""
        keep(&self.rows.arena, &text)
        return self.put(field, text)

    cdef bint put_number(self, int field, Slice text) except -1 nogil:
        """Put a decimal number, or nothing if the text is empty or `-`. Returns False for any other text."""
        cdef Value number
        if not as_number(text, &number):
            return not text.size or is_nil(text)
        set_field(self.rows, self.keys[field], number)
        return True

    cdef int put_integer(self, int field, int64_t number) except -1 nogil:
        cdef char* to = take(&self.rows.arena, 24)
        return self.put_value(field, as_value(between(to, to + snprintf(to, 24, b"%lld", <long long>number)), NUMBER))

    cdef bint put_pair(self, Slice name, Value value) except -1 nogil:
        """Put a field that the log names. If that is already put, it becomes NAME_extracted.

        Returns False if that name is taken too. The caller must then keep the text some other way.
        """
        cdef uint32_t key = next_key(&self.rows.keys, name)
        if has_field(self.rows, key):
            rename_extracted(&self.rows.arena, &name)
            key = add_key(&self.rows.keys, name)
            if has_field(self.rows, key):
                return False
        set_field(self.rows, key, value)
        return True

    cdef int put_severity(self, Severity severity) except -1 nogil:
        cdef const char* name = SEVERITY_NAMES[<int>severity]
        cdef Slice text = between(name, name + strlen(name))
        keep(&self.rows.arena, &text)
        return set_field(self.rows, self.severity_key, as_value(text, TEXT))

    cdef bint put_time(self, Slice text, const char* format) except -1 nogil:
        """Put `timestamp`, if all of the text is a time by these strptime codes. %f is a fraction's digits."""
        cdef TimeParts parts
        return read_parts(text, format, &parts) and self.put_time_parts(&parts)

    cdef bint put_time_parts(self, const TimeParts* given) except -1 nogil:
        """A time with no offset or known abbreviation is in `zone`. One with no year gets the nearest."""
        cdef TimeParts parts = given[0]
        cdef Timestamp instant = Timestamp(parts.epoch, parts.nanos)
        cdef Minute* minute
        cdef int64_t number, local
        cdef bint exists
        if parts.has_epoch:
            return self.put_instant(instant)
        if parts.zone_name.size and not parts.has_offset:
            if not (parts.has_year and local_seconds(&parts, parts.year, &local)):
                local = self.now
            parts.has_offset = self.abbreviations.find(parts.zone_name, local, &parts.offset)
        if parts.has_year and parts.has_offset:
            if not local_seconds(&parts, parts.year, &instant.seconds):
                return False
            instant.seconds -= parts.offset
            return self.put_instant(instant)
        if parts.is_twelve_hour:
            parts.hour = parts.hour % 12 + (12 if parts.is_afternoon else 0)
        number = parts.offset + (1 << 17) if parts.has_offset else 1
        number = number * 10_001 + (parts.year + 1 if parts.has_year else 0)
        number = (((number * 13 + parts.month) * 32 + parts.day) * 24 + parts.hour) * 60 + parts.minute
        minute = &self.minutes[number & (CACHED_MINUTES - 1)]
        if minute.parts != number:
            with gil:
                exists = self.ask_minute(&parts, &minute.begins)
            if not exists:
                return False
            minute.parts = number
        instant.seconds = minute.begins + parts.second
        return self.put_instant(instant)

    cdef bint ask_minute(self, const TimeParts* parts, int64_t* begins) except -1:
        found = minute_near(
            self.now, self.zone, parts.month, parts.day, parts.hour, parts.minute,
            parts.year if parts.has_year else None, parts.offset if parts.has_offset else None,
        )
        if found is not None:
            begins[0] = found
        return found is not None

    cdef bint put_instant(self, Timestamp instant) except -1 nogil:
        if not in_range(instant.seconds):
            return False
        cdef char* to = take(&self.rows.arena, 32)
        set_field(self.rows, self.timestamp_key, as_value(between(to, to + put_timestamp(to, instant)), TEXT))
        return True
