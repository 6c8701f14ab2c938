"""Syslog messages to events: RFC 5424, and RFC 3164 as senders really write it."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp

from logferry_native.core.keys cimport next_key
from logferry_native.core.memory cimport Arena, Scratch, Slice, between, contents, keep, take, view
from logferry_native.core.rows cimport (
    NESTED, TEXT, Metadata, Rows, Store, Value, as_value, drop_row, end_row, fill_from, has_field, set_field,
    true_value,
)
from logferry_native.core.scan cimport find_byte, find_either
from logferry_native.core.text cimport is_digit, starts_with_bom
from logferry_native.events.batch cimport Batch, derive, seal
from logferry_native.events.objects cimport from_python, key_for
from logferry_native.json.writer cimport write_object
from logferry_native.parse.kv.repeats cimport gather_repeats, note_repeat
from logferry_native.values.datum cimport Datum, load
from logferry_native.values.timestamps cimport (
    TimeParts, Timestamp, in_range, put_timestamp, read_parts, read_timestamp,
)

cdef enum:
    LONGEST_NAME = 255

cdef enum FieldName:
    MESSAGE
    HOST
    TIMESTAMP
    FACILITY
    SEVERITY
    APP
    PID
    MSGID
    STRUCTURED_DATA
    PEER
    MALFORMED

FIELDS = (
    "message", "host", "timestamp", "facility", "severity", "app", "pid", "msgid", "structured_data", "peer",
    "malformed",
)
SEVERITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
FACILITIES = (
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", *[f"local{number}" for number in range(8)],
)


cdef inline Slice take_word(Slice* rest) noexcept:
    """Return the text up to the next space, and move `rest` past that space."""
    cdef const char* end = rest.data + rest.size
    cdef Slice word = between(rest.data, find_byte(rest.data, end, c' '))
    rest[0] = between(min(word.data + word.size + 1, end), end)
    return word


cdef inline bint is_nil(Slice word) noexcept:
    return word.size == 1 and word.data[0] == c'-'


cdef inline const char* name_end(const char* at, const char* end) noexcept:
    while at < end and <uint8_t>at[0] > c' ' and at[0] != c'=' and at[0] != c']' and at[0] != c'"':
        at += 1
    return at


cdef int take_priority(Slice* rest) noexcept:
    cdef size_t at = 1
    cdef int priority = 0
    if not rest.size or rest.data[0] != c'<':
        return -1
    while at < min(rest.size, <size_t>4) and is_digit(rest.data[at]):
        priority = 10 * priority + rest.data[at] - c'0'
        at += 1
    if at == 1 or at == rest.size or rest.data[at] != c'>' or priority >= 192:
        return -1
    rest[0] = between(rest.data + at + 1, rest.data + rest.size)
    return priority


cdef bint read_iso_time(Arena* arena, Slice* word) except -1:
    """Whether `word` is an ISO 8601 time. One that is not strict RFC 3339 is rewritten to be so."""
    cdef const char* end = word.data + word.size
    cdef Datum datum
    cdef Timestamp timestamp
    cdef char* stamp
    if word.size < 20 or word.data[10] != c'T':
        return False
    load(as_value(word[0], TEXT), &datum)
    if not read_timestamp(&datum, &timestamp):
        return False
    if word.data[19] == c',' or not (end[-1] == c'Z' or (end[-3] == c':' and end[-6] in b"+-")):
        stamp = take(arena, 32)
        word[0] = between(stamp, stamp + put_timestamp(stamp, timestamp))
    return True


cdef bint is_name(Slice word) noexcept:
    """Whether the word could name a host or a program, and is not the start of JSON or of key=value pairs."""
    cdef size_t index
    for index in range(word.size):
        if word.data[index] in b"\"'={},":
            return False
    return 0 < word.size <= LONGEST_NAME


cdef const char* take_parameter(Arena* arena, const char* at, const char* end, Slice* value) except? NULL:
    """Read a structured-data value from just after its opening quote.

    Returns its end, or NULL if it is unclosed.
    """
    cdef const char* stop = find_either(at, end, c'"', c'\\')
    cdef char* to
    value[0] = between(at, stop)
    if stop < end and stop[0] == c'"':
        return stop + 1
    while stop < end and stop[0] != c'"':
        stop += 2 if stop[0] == c'\\' and stop + 1 < end else 1
    if stop == end:
        return NULL
    value.data = to = take(arena, stop - at)
    while at < stop:
        if at[0] == c'\\' and (at[1] == c'"' or at[1] == c'\\' or at[1] == c']'):
            at += 1
        to[0] = at[0]
        to, at = to + 1, at + 1
    value.size = to - value.data
    return stop + 1


@cython.final
cdef class SyslogParser:
    """Parses syslog messages into events. It belongs to one thread."""

    cdef object minute_of
    cdef Scratch scratch, repeats
    cdef Store names
    cdef Value[8] severities
    cdef Value[24] facilities
    # While a call lasts:
    cdef Rows* rows
    cdef Rows* elements
    cdef Rows* parameters
    cdef uint32_t[<int>MALFORMED + 1] keys
    cdef int64_t last_minute, last_minute_begins

    def __cinit__(self, minute_of):
        self.minute_of, self.scratch, self.repeats, self.names = minute_of, Scratch(), Scratch(), Store()
        for index, name in enumerate(SEVERITIES):
            from_python(&self.names.rows.arena, name, &self.severities[index])
        for index, name in enumerate(FACILITIES):
            from_python(&self.names.rows.arena, name, &self.facilities[index])

    def parse(self, list messages not None, origin, fields):
        cdef Batch shared = Batch([fields], [origin])
        cdef Store store = derive(shared), elements = Store(), parameters = Store()
        cdef Metadata meta = shared.rows.meta
        cdef Value peer = as_value(between(NULL, NULL), TEXT)
        cdef Slice text
        cdef bytes message
        store.inherit(self.names)
        self.rows, self.elements, self.parameters = &store.rows, &elements.rows, &parameters.rows
        self.last_minute, last_sender = -1, None
        for index, name in enumerate(FIELDS):
            self.keys[index] = key_for(&self.rows.keys, name)
        for message, sender in messages:
            text = view(message or b"")
            keep(&self.rows.arena, &text)
            self.read(text)
            if sender is not None:
                if sender != last_sender:
                    from_python(&self.rows.arena, sender, &peer)
                    last_sender = sender
                set_field(self.rows, self.keys[<int>PEER], peer)
                if not has_field(self.rows, self.keys[<int>HOST]):
                    set_field(self.rows, self.keys[<int>HOST], peer)
            fill_from(self.rows, shared.rows, -1)
            meta.position = self.rows.count
            end_row(self.rows, &meta)
            meta.offset += 1
        return seal(store)

    cdef inline int put(self, FieldName name, Slice text) except -1:
        return set_field(self.rows, self.keys[<int>name], as_value(text, TEXT))

    cdef int read(self, Slice text) except -1:
        cdef int priority
        while text.size and (text.data[text.size - 1] == 0 or text.data[text.size - 1] in b"\r\n"):
            text.size -= 1
        priority = take_priority(&text)
        self.put(MESSAGE, text)
        if priority < 0:
            return set_field(self.rows, self.keys[<int>MALFORMED], true_value())
        set_field(self.rows, self.keys[<int>FACILITY], self.facilities[priority >> 3])
        set_field(self.rows, self.keys[<int>SEVERITY], self.severities[priority & 7])
        if not self.take_5424_header(&text):
            self.take_3164_header(&text)
        return self.put(MESSAGE, text)

    cdef bint take_5424_header(self, Slice* text) except -1:
        cdef Slice rest = text[0]
        cdef Slice[6] words
        cdef int index
        for index in range(6):
            words[index] = take_word(&rest)
            if not words[index].size or (index == 0 and (words[0].size != 1 or words[0].data[0] != c'1')):
                return False
        if not (is_nil(words[1]) or read_iso_time(&self.rows.arena, &words[1])):
            return False
        for index in range(1, 6):
            if not is_nil(words[index]):
                self.put(TIMESTAMP if index == 1 else HOST if index == 2 else <FieldName>(<int>APP + index - 3), words[index])
        if rest.size and rest.data[0] == c'-' and (rest.size == 1 or rest.data[1] == c' '):
            take_word(&rest)
        elif not self.take_structured_data(&rest):
            set_field(self.rows, self.keys[<int>MALFORMED], true_value())
        if starts_with_bom(rest.data, rest.data + rest.size):
            rest = between(rest.data + 3, rest.data + rest.size)
        text[0] = rest
        return True

    cdef bint take_structured_data(self, Slice* rest) except -1:
        cdef const char* at = rest.data
        cdef const char* end = at + rest.size
        cdef Slice name
        cdef Value nested
        drop_row(self.elements)
        self.repeats.buffer.size = 0
        while at < end and at[0] == c'[':
            name = between(at + 1, name_end(at + 1, end))
            at = self.take_parameters(name.data + name.size, end, &nested) if name.size else NULL
            if at == NULL:
                return False
            self.add(self.elements, name, nested)
        if at == rest.data or (at < end and at[0] != c' '):
            return False
        self.close(self.elements, 0, &nested)
        set_field(self.rows, self.keys[<int>STRUCTURED_DATA], nested)
        rest[0] = between(at + 1 if at < end else end, end)
        return True

    cdef const char* take_parameters(self, const char* at, const char* end, Value* nested) except? NULL:
        cdef size_t since = self.repeats.buffer.size
        cdef Slice name, value
        drop_row(self.parameters)
        while at < end and at[0] == c' ':
            name = between(at + 1, name_end(at + 1, end))
            at = name.data + name.size
            if not name.size or end - at < 2 or memcmp(at, b'="', 2) != 0:
                return NULL
            at = take_parameter(&self.rows.arena, at + 2, end, &value)
            if at == NULL:
                return NULL
            self.add(self.parameters, name, as_value(value, TEXT))
        if at == end or at[0] != c']':
            return NULL
        self.close(self.parameters, since, nested)
        return at + 1

    cdef int add(self, Rows* members, Slice name, Value value) except -1:
        cdef uint32_t key = next_key(&members.keys, name)
        if has_field(members, key):
            return note_repeat(&self.repeats.buffer, members, key, value)
        return set_field(members, key, value)

    cdef int close(self, Rows* members, size_t since, Value* nested) except -1:
        if self.repeats.buffer.size > since:
            gather_repeats(&self.repeats.buffer, since, members, False, &self.scratch.buffer)
        self.scratch.buffer.size = 0
        write_object(&self.scratch.buffer, &members.keys, members.fields, members.field_count)
        nested[0] = as_value(contents(&self.scratch.buffer), NESTED)
        return keep(&self.rows.arena, &nested.text)

    cdef int take_3164_header(self, Slice* text) except -1:
        """Read an RFC 3164 header. A word counts as the host only if a timestamp precedes it."""
        cdef Slice rest = text[0]
        cdef Slice word = take_word(&rest)
        if read_iso_time(&self.rows.arena, &word):
            self.put(TIMESTAMP, word)
            text[0] = rest
        elif not self.take_bsd_time(text):
            self.take_tag(text)
            return 0
        if not self.take_tag(text):
            rest = text[0]
            word = take_word(&rest)
            if is_name(word) and rest.size:
                self.put(HOST, word)
                text[0] = rest
                self.take_tag(text)
        return 0

    cdef bint take_bsd_time(self, Slice* text) except -1:
        cdef size_t size = 14 if text.size > 14 and text.data[14] == c' ' else 15  # a day may lack its padding
        cdef TimeParts parts
        cdef Timestamp timestamp
        cdef int64_t minute
        cdef char* stamp
        if text.size <= size or text.data[size] != c' ':
            return False
        if not read_parts(between(text.data, text.data + size), b"%b %d %H:%M:%S", &parts):
            return False
        minute = ((parts.month * 32 + parts.day) * 24 + parts.hour) * 60 + parts.minute
        if minute != self.last_minute:
            begins = self.minute_of(parts.month, parts.day, parts.hour, parts.minute)
            if begins is None or not in_range(begins) or not in_range(begins + 61):
                return False
            self.last_minute, self.last_minute_begins = minute, begins
        timestamp, stamp = Timestamp(self.last_minute_begins + parts.second, 0), take(&self.rows.arena, 32)
        self.put(TIMESTAMP, between(stamp, stamp + put_timestamp(stamp, timestamp)))
        text[0] = between(text.data + size + 1, text.data + text.size)
        return True

    cdef bint take_tag(self, Slice* text) except -1:
        """Read `app:` or `app[pid]:`, if the next word is one of those."""
        cdef Slice rest = text[0]
        cdef Slice word = take_word(&rest)
        cdef const char* colon = word.data + word.size - 1
        cdef const char* bracket
        if word.size < 2 or colon[0] != c':' or colon[-1] == c':' or not is_name(word):
            return False
        bracket = find_byte(word.data, colon, c'[') if colon[-1] == c']' else colon
        self.put(APP, between(word.data, bracket))
        if bracket < colon:
            self.put(PID, between(bracket + 1, colon - 1))
        text[0] = rest
        return True
