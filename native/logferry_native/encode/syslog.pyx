"""Events to syslog messages, in RFC 5424 or RFC 3164.

A field that the header cannot hold exactly is one of the "other fields", which are written elsewhere in the message.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from logferry_native.core.digits cimport LONGEST_INTEGER, put_unsigned_before
from logferry_native.core.keys cimport Keys, add_key, find_key, name_of
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, is_same, reserve, to_bytes, view,
)
from logferry_native.core.rows cimport (
    BYTES, JSON_NULL, NESTED, NUMBER, TEXT, Field, Row, Store, Value, find_field, value_of,
)
from logferry_native.core.scan cimport ByteSet, find_among, set_of
from logferry_native.core.text cimport is_continuation, make_utf8, write_base64
from logferry_native.events.batch cimport Batch
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.json.writer cimport write_object
from logferry_native.values.event_time cimport is_time, time_of
from logferry_native.values.timestamps cimport Timestamp, put_timestamp

cdef enum Role:
    OTHER
    MESSAGE
    TIMESTAMP
    FACILITY
    SEVERITY
    LEVEL
    HOST
    APP
    PID
    MSGID
    STRUCTURED_DATA
    ROLE_COUNT

cdef enum:
    MAX_NAME = 32

ctypedef const Field* FieldPointer

ROLE_FIELDS = (
    "message", "timestamp", "facility", "severity", "level", "host", "app", "pid", "msgid", "structured_data",
)
cdef const char* MONTHS = b"JanFebMarAprMayJunJulAugSepOctNovDec"


cdef inline bint is_visible(uint8_t byte) noexcept nogil:
    return 32 < byte < 127


cdef bint is_name(Slice name) noexcept nogil:
    """Whether it may name an element or a parameter of structured data."""
    cdef size_t index
    for index in range(name.size):
        if not is_visible(name.data[index]) or name.data[index] in b'=]"':
            return False
    return 0 < name.size <= MAX_NAME


cdef int write_number(Buffer* out, size_t number) except -1 nogil:
    cdef char[LONGEST_INTEGER] digits
    cdef Slice text = put_unsigned_before(&digits[0] + sizeof(digits), number)
    return append(out, text.data, text.size)


cdef int write_without_controls(Buffer* out, Slice text) except -1 nogil:
    """Write control characters, except the tab, in octal as rsyslog does: a line feed is #012."""
    cdef char* to = reserve(out, 4 * text.size)
    cdef size_t index
    cdef uint8_t byte
    for index in range(text.size):
        byte = text.data[index]
        if byte >= 32 or byte == c'\t':
            to[0] = byte
            to += 1
        else:
            to[0], to[1], to[2], to[3] = c'#', c'0', c'0' + (byte >> 3), c'0' + (byte & 7)
            to += 4
    out.size = to - out.data
    return 0


cdef inline bint has_controls(Slice text) noexcept nogil:
    """The text must be padded."""
    cdef ByteSet controls = set_of(32, 0, 0)
    return find_among(text.data, text.data + text.size, &controls) < text.data + text.size


@cython.final
@cython.internal
cdef class Names:
    """A table from names in lower case to small numbers."""

    cdef Store store
    cdef Scratch numbers, lowered

    def __cinit__(self, dict numbers not None):
        self.store, self.numbers, self.lowered = Store(), Scratch(), Scratch()
        for name, number in numbers.items():
            self.lowered.buffer.size, encoded = 0, name.encode()
            append(&self.lowered.buffer, <const char*>encoded, len(encoded))
            add_key(&self.store.rows.keys, contents(&self.lowered.buffer))
            append_byte(&self.numbers.buffer, number)

    cdef int index_of(self, const Field* field) except -2 nogil:
        cdef size_t index
        if field == NULL or field.size > MAX_NAME:
            return -1
        cdef char* to = reserve(&self.lowered.buffer, MAX_NAME)
        for index in range(field.size):
            to[index] = field.data[index] | 0x20 if c'A' <= field.data[index] <= c'Z' else field.data[index]
        return find_key(&self.store.rows.keys, between(to, to + field.size))


@cython.final
@cython.internal
cdef class MessageWriter:
    """Writes one message at a time into `out`. It lasts for one batch."""

    cdef Scratch message, others, odd, scratch, quoted
    cdef Store store  # Its arena holds unescaped and repaired text.
    cdef Buffer* out
    cdef const Keys* keys
    cdef bytes roles
    cdef const char* role_of
    cdef FieldPointer[<int>ROLE_COUNT] fields  # The row's fields by role. Each is cleared once it is written exactly.
    cdef Names facilities, severities, levels
    cdef Slice host, app, element
    cdef int facility, severity
    cdef bint is_3164, as_json, drops_others, escapes
    cdef object utc_offset
    cdef int64_t minute, offset
    cdef size_t header_size  # Of the last message, with its structured data and the space after that.

    def __cinit__(self, Batch batch not None, style):
        self.message, self.others, self.odd = Scratch(), Scratch(), Scratch()
        self.scratch, self.quoted, self.store = Scratch(), Scratch(), Store()
        self.out, self.keys = &self.message.buffer, batch.keys
        roles = bytearray(batch.keys.count + 1)  # An absent name has key -1, which sets the spare last byte.
        for role, name in enumerate(ROLE_FIELDS, 1):
            roles[batch.key_of(name)] = role
        self.roles = bytes(roles)
        self.role_of = self.roles
        self.facilities, self.severities = Names(style.facilities), Names(style.severities)
        self.levels = Names(style.levels)
        self.host, self.app, self.element = view(style.host), view(style.app), view(style.element)
        self.facility, self.severity, self.is_3164 = style.facility, style.severity, style.is_3164
        self.as_json, self.drops_others = style.other_fields == "json", style.other_fields == "drop"
        self.utc_offset, self.minute, self.escapes = style.utc_offset, -1, style.escapes

    cdef int write(self, const Row* row, bint as_json, bint needs_tag) except -1 nogil:
        cdef size_t index
        cdef const Field* message
        cdef Value data
        cdef bint has_data, is_relayed
        for index in range(<size_t>ROLE_COUNT):
            self.fields[index] = NULL
        for index in range(row.count):
            if row.fields[index].kind != JSON_NULL:
                self.fields[<int>self.role_of[row.fields[index].key]] = &row.fields[index]
        self.out.size, message, is_relayed = 0, self.fields[<int>MESSAGE], self.fields[<int>FACILITY] != NULL
        as_json = as_json or self.as_json or message == NULL
        if not as_json:
            self.fields[<int>MESSAGE] = NULL
        self.write_priority()
        if self.is_3164:
            self.write_3164_header(self.take_time(row), needs_tag or not is_relayed)
            has_data = False
        else:
            self.write_5424_header(self.take_time(row))
            has_data = self.fields[<int>STRUCTURED_DATA] != NULL
        index = self.out.size
        if has_data:
            data = value_of(self.fields[<int>STRUCTURED_DATA])
            has_data = self.write_elements(data, False)
            if has_data:
                self.fields[<int>STRUCTURED_DATA] = NULL
            else:
                self.out.size = index
        self.gather_others(row, self.drops_others and not as_json)
        if not self.is_3164:
            self.write_own_element(&data if has_data else NULL, not as_json)
            if self.out.size == index:
                append_byte(self.out, c'-')
        self.header_size = self.out.size + 1
        if as_json:
            append_byte(self.out, c' ')
            return write_object(
                self.out, self.keys, <const Field*>self.others.buffer.data, self.others.buffer.size // sizeof(Field)
            )
        if message.size:
            append_byte(self.out, c' ')
            append(self.out, message.data, message.size)
        return self.write_others() if self.is_3164 else 0

    cdef int escape(self) except -1 nogil:
        cdef Buffer* escaped = &self.quoted.buffer
        cdef size_t header_size = min(self.header_size, self.out.size)
        if not self.escapes or not has_controls(contents(self.out)):
            return 0
        escaped.size = 0
        write_without_controls(escaped, between(self.out.data, self.out.data + header_size))
        self.header_size = escaped.size
        write_without_controls(escaped, between(self.out.data + header_size, self.out.data + self.out.size))
        self.out.size = 0
        return append(self.out, escaped.data, escaped.size)

    cdef bint write_to_split(self, const Row* row, size_t limit) except -1 nogil:
        """Write the event with a header that is short enough to repeat, or return False."""
        cdef int as_json
        for as_json in range(2):  # JSON moves the other fields out of the header.
            # Without a tag, the first word of a piece could pass for one.
            self.write(row, as_json, True)
            self.escape()
            if self.header_size <= limit // 2:
                return True
        return False

    cdef int take_code(self, Names names, Role role) except -2 nogil:
        cdef int index = names.index_of(self.fields[<int>role])
        if index < 0:
            return -1
        self.fields[<int>role] = NULL
        return names.numbers.buffer.data[index]

    cdef int write_priority(self) except -1 nogil:
        cdef int facility = self.take_code(self.facilities, FACILITY)
        cdef int severity = self.take_code(self.severities, SEVERITY), index
        if severity < 0:
            index = self.levels.index_of(self.fields[<int>SEVERITY])
            if index < 0:
                index = self.levels.index_of(self.fields[<int>LEVEL])
            severity = self.severity if index < 0 else self.levels.numbers.buffer.data[index]
        append_byte(self.out, c'<')
        write_number(self.out, 8 * (self.facility if facility < 0 else facility) + severity)
        return append_byte(self.out, c'>')

    cdef Timestamp take_time(self, const Row* row) noexcept nogil:
        cdef const Field* field = self.fields[<int>TIMESTAMP]
        if field and is_time(field):
            self.fields[<int>TIMESTAMP] = NULL
        return time_of(row, <int>field.key if field else -1)

    cdef inline bint has_word(self, Role role) noexcept nogil:
        cdef const Field* field = self.fields[<int>role]
        return field != NULL and field.size > 0 and (field.kind == TEXT or field.kind == NUMBER)

    cdef int write_word(self, Role role, size_t limit, Slice default) except -1 nogil:
        """Write one word of the header, cut to `limit`, with `_` for each byte that could end it."""
        if not self.has_word(role):
            return append(self.out, default.data, default.size) if default.size else append_byte(self.out, c'-')
        cdef const Field* field = self.fields[<int>role]
        cdef size_t index, size = min(<size_t>field.size, limit)
        cdef char* to = reserve(self.out, size)
        cdef bint is_exact = size == field.size
        cdef char byte
        for index in range(size):
            byte = field.data[index]
            if not is_visible(byte) or (
                self.is_3164 and (byte in b"[]" or (byte == c':' and (role != HOST or index == size - 1)))
            ):
                byte, is_exact = c'_', False
            to[index] = byte
        self.out.size += size
        if is_exact:
            self.fields[<int>role] = NULL
        return 0

    cdef int write_5424_header(self, Timestamp time) except -1 nogil:
        cdef Slice nothing = between(NULL, NULL)
        time.nanos -= time.nanos % 1000  # The RFC allows six decimals.
        append(self.out, b"1 ", 2)
        cdef int size = put_timestamp(reserve(self.out, 32), time)
        self.out.size += size
        append_byte(self.out, c' ')
        self.write_word(HOST, 255, self.host)
        append_byte(self.out, c' ')
        self.write_word(APP, 48, self.app)
        append_byte(self.out, c' ')
        self.write_word(PID, 128, nothing)
        append_byte(self.out, c' ')
        self.write_word(MSGID, 32, nothing)
        return append_byte(self.out, c' ')

    cdef int write_3164_header(self, Timestamp time, bint needs_tag) except -1 nogil:
        cdef char[32] text
        if time.seconds // 60 != self.minute:
            self.minute = time.seconds // 60
            with gil:
                self.offset = self.utc_offset(60 * self.minute)
        time.seconds = min(time.seconds + self.offset, 253402300799LL)
        put_timestamp(text, time)
        # 2026-01-05T08:15:02 becomes "Jan  5 08:15:02".
        memcpy(&text[4], MONTHS + 3 * (10 * (text[5] - c'0') + text[6] - c'0' - 1), 3)
        text[7] = text[10] = text[19] = c' '
        if text[8] == c'0':
            text[8] = c' '
        append(self.out, &text[4], 16)
        self.write_word(HOST, 255, self.host)
        # With no tag, a receiver takes the start of the text for one. That is right only for what came as syslog.
        if self.has_word(APP) or needs_tag:
            append_byte(self.out, c' ')
            self.write_word(APP, 48, self.app)
            if self.has_word(PID):
                append_byte(self.out, c'[')
                self.write_word(PID, 128, self.app)
                append_byte(self.out, c']')
            append_byte(self.out, c':')
        return 0

    cdef int gather_others(self, const Row* row, bint drops) except -1 nogil:
        cdef size_t index
        cdef const Field* field
        cdef int role
        self.others.buffer.size = 0
        for index in range(<size_t>(0 if drops else row.count)):
            field = &row.fields[index]
            role = self.role_of[field.key]
            if role == OTHER or self.fields[role] or field.kind == JSON_NULL:
                append(&self.others.buffer, field, sizeof(Field))
        return 0

    cdef int write_others(self) except -1 nogil:
        """Write the other fields as parameters. Those whose names are not allowed go in one, as a JSON object."""
        cdef const Field* fields = <const Field*>self.others.buffer.data
        cdef Buffer* odd = &self.odd.buffer
        cdef Buffer* quoted = &self.quoted.buffer
        cdef size_t index
        odd.size = 0
        for index in range(self.others.buffer.size // sizeof(Field)):
            if is_name(name_of(self.keys, fields[index].key)):
                self.write_parameter(name_of(self.keys, fields[index].key), value_of(&fields[index]))
            else:
                append(odd, &fields[index], sizeof(Field))
        if odd.size:
            quoted.size = 0
            write_object(quoted, self.keys, <const Field*>odd.data, odd.size // sizeof(Field))
            append(self.out, b" _json=", 7)
            self.write_quoted(contents(quoted))
        return 0

    cdef int write_parameter(self, Slice name, Value value) except -1 nogil:
        append_byte(self.out, c' ')
        append(self.out, name.data, name.size)
        append_byte(self.out, c'=')
        if value.kind == BYTES:
            return write_base64(self.out, value.text)
        make_utf8(&self.store.rows.arena, &value.text)
        return self.write_quoted(value.text)

    cdef int write_quoted(self, Slice text) except -1 nogil:
        cdef char* to = reserve(self.out, 2 * text.size + 2)
        cdef size_t index
        cdef char byte
        to[0] = c'"'
        to += 1
        for index in range(text.size):
            byte = text.data[index]
            if byte in b'"\\]':
                to[0] = c'\\'
                to += 1
            to[0] = byte
            to += 1
        to[0] = c'"'
        self.out.size = to + 1 - self.out.data
        return 0

    cdef inline bint open(self, JsonReader* reader, Value value, char opener) noexcept nogil:
        reader.arena, reader.scratch = &self.store.rows.arena, &self.scratch.buffer
        return value.kind == NESTED and open_reader(reader, value.text, opener)

    cdef bint write_elements(self, Value data, bint own) except -1 nogil:
        """Write `structured_data`, or return False if it is not a map of maps with valid names.

        An id may occur only once, so the element that an earlier agent wrote for its other fields joins ours.
        With `own`, only its parameters are written, and without, all the other elements.
        """
        cdef JsonReader elements, repeats
        cdef Slice name, unused
        cdef Value value
        if not self.open(&elements, data, c'{'):
            return False
        while read_next(&elements, &name, &value) == FOUND:
            if not is_name(name):
                return False
            if not self.open(&repeats, value, c'['):
                if not self.write_element(name, value, own):
                    return False
                continue
            while read_next(&repeats, &unused, &value) == FOUND:
                if not self.write_element(name, value, own):
                    return False
        return True

    cdef bint write_element(self, Slice id, Value members, bint own) except -1 nogil:
        cdef JsonReader parameters, repeats
        cdef Slice name, unused
        cdef Value value
        cdef size_t start = self.out.size
        cdef bint is_wanted = is_same(id, self.element) == own
        if not self.open(&parameters, members, c'{'):
            return False
        if not own:
            append_byte(self.out, c'[')
            append(self.out, id.data, id.size)
        while read_next(&parameters, &name, &value) == FOUND:
            if not is_name(name):
                return False
            if not self.open(&repeats, value, c'['):
                self.write_parameter(name, value)
                continue
            while read_next(&repeats, &unused, &value) == FOUND:
                self.write_parameter(name, value)
        if not own:
            append_byte(self.out, c']')
        if not is_wanted:
            self.out.size = start
        return True

    cdef int write_own_element(self, const Value* data, bint with_others) except -1 nogil:
        cdef size_t start = self.out.size
        append_byte(self.out, c'[')
        append(self.out, self.element.data, self.element.size)
        if data:
            self.write_elements(data[0], True)
        if with_others:
            self.write_others()
        if self.out.size == start + 1 + self.element.size:
            self.out.size = start
            return 0
        return append_byte(self.out, c']')


cdef enum Framing:
    DATAGRAMS
    OCTET_COUNTING
    NEWLINE


@cython.final
@cython.internal
cdef class FrameWriter:
    cdef Scratch stream
    cdef list datagrams
    cdef Framing framing

    def __cinit__(self, framing):
        self.stream, self.datagrams = Scratch(), []
        self.framing = {None: DATAGRAMS, "octet_counting": OCTET_COUNTING, "newline": NEWLINE}[framing]

    cdef int write(self, Slice header, Slice text) except -1 nogil:
        cdef Buffer* out = &self.stream.buffer
        if self.framing == OCTET_COUNTING:
            write_number(out, header.size + text.size)
            append_byte(out, c' ')
        append(out, header.data, header.size)
        append(out, text.data, text.size)
        if self.framing == NEWLINE:
            append_byte(out, c'\n')
        elif self.framing == DATAGRAMS:
            with gil:
                self.datagrams.append(to_bytes(contents(out)))
            out.size = 0
        return 0

    cdef int write_pieces(self, Slice message, size_t header_size, size_t limit) except -1 nogil:
        """Write the text in as many messages as it takes, each with the header and whole characters."""
        cdef const char* at = message.data + header_size
        cdef const char* end = message.data + message.size
        cdef size_t size, room = limit - header_size
        while at < end:
            size = min(room, <size_t>(end - at))
            while at + size < end and size + 3 > room and is_continuation(at[size]):
                size -= 1
            self.write(between(message.data, message.data + header_size), between(at, at + size))
            at += size
        return 0


def syslog_messages(Batch batch not None, style):
    cdef MessageWriter writer = MessageWriter(batch, style)
    cdef FrameWriter frames = FrameWriter(style.framing)
    cdef bint splits = style.splits
    cdef size_t index, size, split_count = 0, limit = style.max_size
    cdef dict oversize = {}
    if limit < 480:
        raise ValueError("every receiver takes 480 bytes, so the limit cannot be lower")
    with nogil:
        for index in range(batch.count):
            writer.write(&batch.rows[index], False, False)
            writer.escape()
            size = writer.out.size
            if size <= limit:
                frames.write(between(NULL, NULL), contents(writer.out))
            elif splits and writer.write_to_split(&batch.rows[index], limit):
                frames.write_pieces(contents(writer.out), writer.header_size, limit)
                split_count += 1
            else:
                with gil:
                    oversize[index] = size
    stream = to_bytes(contents(&frames.stream.buffer))
    return [stream] if stream else frames.datagrams, split_count, oversize
