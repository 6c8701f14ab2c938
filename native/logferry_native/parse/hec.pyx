"""The envelopes of a Splunk HEC request to events. Nested values stay JSON, so they take only their size."""

cimport cython
from libc.math cimport rint
from libc.stdint cimport int64_t

from logferry_native.core.keys cimport add_key, find_key
from logferry_native.core.memory cimport Scratch, Slice, between, contents, keep, keep_copy, take, to_bytes, view
from logferry_native.core.rows cimport (
    JSON_NULL, NESTED, TEXT, Metadata, Rows, Store, Value, as_value, drop_row, end_row, set_field,
)
from logferry_native.core.text cimport is_digit, make_utf8
from logferry_native.events.batch cimport Batch, seal
from logferry_native.events.objects cimport from_python, key_for, to_str
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_first, read_next
from logferry_native.json.writer cimport write_object
from logferry_native.values.timestamps cimport Timestamp, put_timestamp

cdef enum Member:
    EVENT
    SOURCETYPE
    SOURCE
    HOST
    TIME
    FIELDS
    INDEX
    MEMBER_COUNT

cdef enum:  # HEC's own codes
    INVALID_DATA = 6
    NO_EVENT = 12
    BLANK_EVENT = 13
    BAD_FIELDS = 15

cdef tuple MEMBERS = ("event", "sourcetype", "source", "host", "time", "fields", "index")
# The field that each member becomes, so that a member's number is its field's key.
cdef tuple FIELD_NAMES = ("body", "source_type", "source", "host", "timestamp", "attributes")
cdef tuple EMPTY = (b"null", b"false", b"0", b"[]")


cdef inline const char* skip_space(const char* at, const char* end) noexcept:
    while at < end and at[0] in b" \t\r\n":
        at += 1
    return at


cdef double read_number(Slice text) except? -1:
    """Returns -1 if the text is no number."""
    cdef int64_t digits = 0, scale = 0
    cdef size_t index
    if text.size <= 15:  # Both integers are then exact as doubles, so the division rounds as a parser would.
        for index in range(text.size):
            if is_digit(text.data[index]):
                digits, scale = 10 * digits + (text.data[index] - c'0'), 10 * scale
            elif text.data[index] == c'.' and index and not scale:
                scale = 1
            else:
                break
        else:
            return <double>digits / (scale or 1) if text.size else -1
    try:
        return float(to_str(text))
    except ValueError:
        return -1


@cython.final
@cython.internal
cdef class Envelopes:
    cdef Store events, members, attributes
    cdef Scratch scratch
    cdef Value[<int>MEMBER_COUNT] defaults
    cdef JsonReader reader
    cdef Metadata meta

    def __cinit__(self, defaults):
        cdef Batch stream = Batch([{}])
        self.events, self.members, self.attributes, self.scratch = Store(), Store(), Store(), Scratch()
        self.events.inherit(stream.store)
        self.meta = stream.rows.meta
        self.reader.arena, self.reader.scratch = &self.events.rows.arena, &self.scratch.buffer
        for name in FIELD_NAMES:
            key_for(&self.events.rows.keys, name)
        for member, name in enumerate(MEMBERS):
            key_for(&self.members.rows.keys, name)
            from_python(self.reader.arena, defaults.get(name), &self.defaults[member])

    cdef int read(self, Slice text, bint in_array, size_t limit) except -1:
        cdef const char* end = text.data + text.size
        cdef const char* at = skip_space(text.data, end)
        cdef Value envelope
        cdef int fault
        while at < end and self.events.rows.count < limit:
            at = read_first(&self.reader, between(at, end), &envelope) if at[0] == c'{' else NULL
            if not at:
                return INVALID_DATA
            at = skip_space(at, end)
            if in_array and at < end and at[0] == c',':
                at = skip_space(at + 1, end)
            fault = self.add_event(envelope.text)
            if fault:
                return fault
        return 0

    cdef int add_event(self, Slice envelope) except -1:
        cdef Value[<int>MEMBER_COUNT] given = self.defaults
        cdef Slice name
        cdef Value value
        cdef int member
        open_reader(&self.reader, envelope, c'{')
        while read_next(&self.reader, &name, &value) == FOUND:
            member = find_key(self.members.keys, name)
            if member >= 0:
                given[member] = self.defaults[member] if value.kind == JSON_NULL else value
        if given[<int>EVENT].kind == JSON_NULL:
            return NO_EVENT
        if not given[<int>EVENT].text.size:
            return BLANK_EVENT
        if not self.merge_attributes(&given[<int>FIELDS], given[<int>INDEX]):
            return BAD_FIELDS
        self.make_timestamp(&given[<int>TIME])
        return self.add_row(given)

    cdef int read_lines(self, Slice text, size_t limit) except -1:
        cdef Value[<int>MEMBER_COUNT] given = self.defaults
        cdef const char* end = text.data + text.size
        cdef const char* at = text.data
        cdef const char* start
        self.merge_attributes(&given[<int>FIELDS], given[<int>INDEX])
        self.make_timestamp(&given[<int>TIME])
        while at < end and self.events.rows.count < limit:
            start = at
            while at < end and at[0] not in b"\r\n":
                at += 1
            if at > start:
                given[<int>EVENT] = as_value(between(start, at), TEXT)
                make_utf8(self.reader.arena, &given[<int>EVENT].text)
                self.add_row(given)
            at += 1
        return 0

    cdef int add_row(self, const Value* given) except -1:
        cdef Rows* rows = &self.events.rows
        cdef int member
        for member in range(<int>INDEX):
            if given[member].kind != JSON_NULL:
                set_field(rows, member, given[member])
        self.meta.position = self.meta.offset = rows.count
        return end_row(rows, &self.meta)

    cdef int make_timestamp(self, Value* time) except -1:
        """The time that a client gave, in the unit that its size implies, or else the present."""
        cdef double epoch = -1 if time.kind == JSON_NULL else read_number(time.text), per_second = 1
        cdef int64_t millis = self.meta.stream.read_at // 1_000_000
        while per_second < 1e9 and epoch >= 1e11 * per_second:
            per_second *= 1000
        if 0 <= epoch < 1e11 * per_second:
            millis = <int64_t>rint(epoch / per_second * 1000)
        cdef char* text = take(self.reader.arena, 32)
        cdef int size = put_timestamp(text, Timestamp(millis // 1000, millis % 1000 * 1_000_000))
        time[0] = as_value(between(text, text + size), TEXT)
        return 0

    cdef bint merge_attributes(self, Value* fields, Value index) except -1:
        """Add the index to `fields`. False if that is neither an object nor empty."""
        cdef Rows* rows = &self.attributes.rows
        cdef Slice name
        cdef Value value
        drop_row(rows)
        if fields.kind == NESTED and open_reader(&self.reader, fields.text, c'{'):
            while read_next(&self.reader, &name, &value) == FOUND:
                set_field(rows, add_key(&rows.keys, name), value)
        elif fields.text.size and (fields.kind == TEXT or to_bytes(fields.text) not in EMPTY):
            return False
        if index.kind != JSON_NULL:
            set_field(rows, add_key(&rows.keys, view(b"index")), index)
        self.scratch.buffer.size = 0
        write_object(&self.scratch.buffer, &rows.keys, rows.fields, rows.field_count)
        fields[0] = as_value(contents(&self.scratch.buffer), NESTED)
        keep(self.reader.arena, &fields.text)
        return True


def parse_hec(bytes body not None, defaults, size_t limit, *, bint is_raw=False):
    cdef Envelopes envelopes = Envelopes(defaults)
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not is_raw:
        body = body.strip()
    cdef Slice text = view(body)
    keep_copy(envelopes.reader.arena, &text)
    if is_raw:
        envelopes.read_lines(text, limit)
        return seal(envelopes.events), 0
    cdef bint in_array = body.startswith(b"[") and body.endswith(b"]")
    fault = envelopes.read(between(text.data + in_array, text.data + text.size - in_array), in_array, limit)
    return seal(envelopes.events), fault
