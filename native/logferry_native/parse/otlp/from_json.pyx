"""OTLP's JSON encoding to its protobuf one, in one pass. Any member may be null, absent or unknown.

Ids stay in hex, and an `intValue` stays digits, so only records.pyx can read the result.
"""

cimport cython
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, UINT32_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from logferry_native.core.memory cimport (
    Buffer, Slice, append_byte, between, keep_copy, reserve, to_bytes, view,
)
from logferry_native.core.rows cimport BOOLEAN, TEXT, Store, Value, as_value
from logferry_native.core.scan cimport equal_padded, find_unplain
from logferry_native.core.text cimport is_digit, starts_with_bom
from logferry_native.core.varints cimport write_number, write_text
from logferry_native.json.reader cimport JsonReader, read_first
from logferry_native.parse.otlp cimport wire

from base64 import b64decode
from decimal import Decimal

cdef enum Type:  # of a member. The messages come first.
    REQUEST
    RESOURCE_LOGS
    RESOURCE
    SCOPE_LOGS
    SCOPE
    RECORD
    PAIR
    ANY_VALUE
    ARRAY
    MAP
    STRING
    BASE64
    TRUTH
    INTEGER
    DOUBLE
    TIME
    FLAGS
    SEVERITY

cdef enum:
    MAX_MEMBERS = 10
    MAX_DEPTH = 3 * wire.MAX_NESTING + 8  # A map takes three messages.
    SIZE_WIDTH = 5  # A message's size is written once it is known, as a varint of this many bytes.


cdef struct Member:
    char[96] name  # padded
    size_t name_size
    uint8_t tag
    Type type
    bint is_repeated


cdef Member[<int>STRING][<int>MAX_MEMBERS + 1] MEMBERS  # By message. A tag of 0 ends each list.

cdef int define(Type message, tuple members) except -1:
    cdef Member* member = MEMBERS[<int>message]
    cdef bytes name
    for spelling, member.tag, member.type in members:
        name = spelling.removesuffix("[]").encode()
        member.name_size, member.is_repeated = len(name), spelling.endswith("[]")
        memcpy(member.name, <const char*>name, len(name))
        member += 1
    return 0

define(REQUEST, (("resourceLogs[]", wire.RESOURCE_LOGS, RESOURCE_LOGS),))
define(RESOURCE_LOGS, (("resource", wire.GROUP_HEAD, RESOURCE), ("scopeLogs[]", wire.GROUP_MEMBERS, SCOPE_LOGS)))
define(RESOURCE, (("attributes[]", wire.RESOURCE_ATTRIBUTES, PAIR),))
define(SCOPE_LOGS, (("scope", wire.GROUP_HEAD, SCOPE), ("logRecords[]", wire.GROUP_MEMBERS, RECORD)))
define(SCOPE, (
    ("name", wire.SCOPE_NAME, STRING),
    ("version", wire.SCOPE_VERSION, STRING),
    ("attributes[]", wire.SCOPE_ATTRIBUTES, PAIR),
))
define(RECORD, (
    ("timeUnixNano", wire.RECORD_TIME, TIME),
    ("observedTimeUnixNano", wire.RECORD_OBSERVED_TIME, TIME),
    ("severityNumber", wire.RECORD_SEVERITY_NUMBER, SEVERITY),
    ("severityText", wire.RECORD_SEVERITY_TEXT, STRING),
    ("body", wire.RECORD_BODY, ANY_VALUE),
    ("attributes[]", wire.RECORD_ATTRIBUTES, PAIR),
    ("flags", wire.RECORD_FLAGS, FLAGS),
    ("traceId", wire.RECORD_TRACE_ID, STRING),
    ("spanId", wire.RECORD_SPAN_ID, STRING),
    ("eventName", wire.RECORD_EVENT_NAME, STRING),
))
define(PAIR, (("key", wire.PAIR_KEY, STRING), ("value", wire.PAIR_VALUE, ANY_VALUE)))
define(ANY_VALUE, (
    ("stringValue", wire.STRING_VALUE, STRING),
    ("intValue", wire.DIGITS_VALUE, INTEGER),
    ("boolValue", wire.BOOL_VALUE, TRUTH),
    ("doubleValue", wire.DOUBLE_VALUE, DOUBLE),
    ("bytesValue", wire.BYTES_VALUE, BASE64),
    ("arrayValue", wire.ARRAY_VALUE, ARRAY),
    ("kvlistValue", wire.MAP_VALUE, MAP),
))
define(ARRAY, (("values[]", wire.LIST_VALUES, ANY_VALUE),))
define(MAP, (("values[]", wire.LIST_VALUES, PAIR),))

cdef dict WITHOUT_LIST = {
    REQUEST: "the body has no resourceLogs",
    RESOURCE_LOGS: "an item of resourceLogs has no scopeLogs",
    SCOPE_LOGS: "an item of scopeLogs has no logRecords",
}
# The specification asks for numbers, but protobuf's own printers write names unless they are told not to.
cdef dict SEVERITY_NUMBERS = {
    f"SEVERITY_NUMBER_{level}{step}".encode(): 4 * place + rank + 1
    for place, level in enumerate(("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"))
    for rank, step in enumerate(("", "2", "3", "4"))
}


cdef inline const Member* find_member(Type message, Slice name) noexcept:
    cdef const Member* member = MEMBERS[<int>message]
    while member.tag:
        if member.name_size == name.size and equal_padded(member.name, name.data, name.size):
            return member
        member += 1
    return NULL


cdef int wrong_type(const Member* member, str wanted) except -1:
    raise ValueError(f"{member.name[:member.name_size].decode()} is not {wanted}")


cdef bytes read_base64(const Member* member, Slice text):
    """It may be in either alphabet, and have line breaks or no padding."""
    digits = b"".join(to_bytes(text).split()).rstrip(b"=")
    try:
        return b64decode(digits + b"=" * (-len(digits) & 3), b"-_", validate=True)
    except ValueError:
        wrong_type(member, "base64")


cdef bint is_plain_integer(Slice text) noexcept:
    """Whether it is digits with no leading zero, after an optional minus."""
    cdef size_t index, first = text.size > 1 and text.data[0] == c'-'
    for index in range(first, text.size):
        if not is_digit(text.data[index]):
            return False
    return text.size == 1 or (text.size > 1 and text.data[first] != c'0')


@cython.final
@cython.internal
cdef class Transcoder:
    cdef Store texts  # Its arena has the body, and the strings that had escapes.
    cdef Scratch protobuf, tidied
    cdef Buffer* out
    cdef JsonReader reader
    cdef const char* start
    cdef const char* at
    cdef const char* end

    def __cinit__(self, bytes body not None):
        cdef Slice text = view(body)
        self.texts, self.protobuf, self.tidied = Store(), Scratch(), Scratch()
        self.out = &self.protobuf.buffer
        self.reader.arena, self.reader.scratch = &self.texts.rows.arena, &self.tidied.buffer
        keep_copy(self.reader.arena, &text)
        self.start, self.end = text.data, text.data + text.size
        self.at = self.start + (3 if starts_with_bom(self.start, self.end) else 0)

    cdef int malformed(self) except -1:
        raise ValueError(f"the body is not an ExportLogsServiceRequest in JSON, at byte {self.at - self.start}")

    cdef inline char peek(self) noexcept:
        """Pass white space. Returns the next byte, or 0 at the end."""
        while self.at < self.end:
            if <uint8_t>self.at[0] > c' ' or self.at[0] not in b" \t\r\n":
                return self.at[0]
            self.at += 1
        return 0

    cdef inline bint accept(self, char byte) noexcept:
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef inline int expect(self, char byte) except -1:
        return 0 if self.accept(byte) else self.malformed()

    cdef inline bint accept_word(self, const char* word, int size) noexcept:
        if self.peek() != word[0] or self.end - self.at < size or memcmp(self.at, word, size):
            return False
        self.at += size
        return True

    cdef inline int read_value(self, Value* value) except -1:
        cdef const char* stop
        if self.peek() == c'"':
            stop = find_unplain(self.at + 1, self.end)
            if stop < self.end and stop[0] == c'"':
                value[0], self.at = as_value(between(self.at + 1, stop), TEXT), stop + 1
                return 0
        stop = read_first(&self.reader, between(self.at, self.end), value)
        if not stop or starts_with_bom(self.at, self.end):
            self.malformed()
        self.at = stop
        return 0

    cdef int copy_members(self, Type message, int depth) except -1:
        cdef const Member* member
        cdef Value name, unknown
        cdef Slice stray = Slice(NULL, 0)  # the name of an unknown member that may hold records
        cdef bint is_nested, has_items = False
        if depth > MAX_DEPTH:
            raise ValueError(f"a value is nested more than {wire.MAX_NESTING} deep")
        self.expect(c'{')
        if self.accept(c'}'):
            return 0
        while True:
            if self.peek() != c'"':
                self.malformed()
            self.read_value(&name)
            self.expect(c':')
            if not self.accept_word(b"null", 4):
                member = find_member(message, name.text)
                if not member:
                    is_nested = self.peek() in b"[{"
                    self.read_value(&unknown)
                    if message == REQUEST or (is_nested and unknown.text.size > 2):
                        stray = name.text
                elif member.is_repeated:
                    has_items |= self.copy_list(member, depth)
                elif member.type < STRING:
                    self.copy_message(member, depth)
                else:
                    self.copy_scalar(member)
            if not self.accept(c','):
                break
        self.expect(c'}')
        # Records under another name, such as scope_logs, are refused, or a 200 would hide that they were not read.
        if stray.data and not has_items and message in WITHOUT_LIST:
            raise ValueError(f"{WITHOUT_LIST[message]}, but has {to_bytes(stray)[:40].decode(errors='replace')!r}")
        return 0

    cdef int copy_list(self, const Member* member, int depth) except -1:
        """Returns 1 if it has items, or else 0."""
        if not self.accept(c'['):
            wrong_type(member, "an array")
        if self.accept(c']'):
            return 0
        while True:
            if member.type == ANY_VALUE and self.accept_word(b"null", 4):
                append_byte(self.out, member.tag)
                append_byte(self.out, 0)
            else:
                self.copy_message(member, depth)
            if not self.accept(c','):
                self.expect(c']')
                return 1

    cdef int copy_message(self, const Member* member, int depth) except -1:
        cdef int index
        if self.peek() != c'{':
            wrong_type(member, "an array of objects" if member.is_repeated else "an object")
        reserve(self.out, 1 + SIZE_WIDTH)[0] = member.tag
        self.out.size += 1 + SIZE_WIDTH
        cdef size_t start = self.out.size
        self.copy_members(member.type, depth + 1)
        cdef size_t size = self.out.size - start
        cdef char* to = self.out.data + start - SIZE_WIDTH
        for index in range(<int>SIZE_WIDTH):
            to[index] = <char>((size >> (7 * index)) & 0x7F | (0x80 if index < SIZE_WIDTH - 1 else 0))
        return 0

    cdef int copy_scalar(self, const Member* member) except -1:
        cdef Value value
        append_byte(self.out, member.tag)
        if member.type == DOUBLE:
            return self.copy_double(member)
        self.read_value(&value)
        if member.type == STRING or member.type == BASE64:
            if value.kind != TEXT:
                wrong_type(member, "a string")
            if member.type == STRING:
                return write_text(self.out, value.text)
            data = read_base64(member, value.text)
            return write_text(self.out, view(data))
        if member.type == TRUTH:
            return append_byte(self.out, self.as_truth(member, value))
        if member.type == INTEGER:
            return write_text(self.out, self.as_digits(member, value))
        if member.type == TIME:
            return self.write_fixed(self.as_integer(member, value, 0, INT64_MAX), 8)
        if member.type == FLAGS:
            return self.write_fixed(self.as_integer(member, value, 0, UINT32_MAX), 4)
        if value.kind == TEXT and not is_plain_integer(value.text):
            return write_number(self.out, SEVERITY_NUMBERS.get(to_bytes(value.text), 0))
        return write_number(self.out, <uint64_t>self.as_integer(member, value, INT32_MIN, INT32_MAX))

    cdef int copy_double(self, const Member* member) except -1:
        cdef Value value
        cdef uint64_t bits
        self.peek()
        cdef const char* start = self.at
        # These are not JSON, but Python's encoder writes them.
        if self.accept_word(b"NaN", 3) or self.accept_word(b"Infinity", 8) or self.accept_word(b"-Infinity", 9):
            value = as_value(between(start, self.at), TEXT)
        else:
            self.read_value(&value)
        cdef double number = self.as_double(member, value)
        memcpy(&bits, &number, 8)
        return self.write_fixed(bits, 8)

    cdef int write_fixed(self, uint64_t number, int width) except -1:
        cdef char* to = reserve(self.out, width)
        cdef int index
        for index in range(width):
            to[index] = <char>(number >> (8 * index))
        self.out.size += width
        return 0

    # Each of these takes the value as JSON's own type, or in a string.

    cdef bint as_truth(self, const Member* member, Value value) except -1:
        if value.kind == BOOLEAN:
            return value.text.size == 4
        word = to_bytes(value.text).lower()
        if word not in (b"true", b"1", b"false", b"0"):
            wrong_type(member, "true or false")
        return word in (b"true", b"1")

    cdef double as_double(self, const Member* member, Value value) except? -1:
        try:
            return float(to_bytes(value.text))
        except ValueError:
            return wrong_type(member, "a number")

    cdef Slice as_digits(self, const Member* member, Value value) except *:
        if is_plain_integer(value.text):
            return value.text
        number = self.as_double(member, value)  # such as 1.0 or 1e3
        if not (<object>number).is_integer():
            wrong_type(member, "an integer")
        # From 2**53 on, a double would change the last digits.
        digits = b"%d" % int(Decimal(to_bytes(value.text).decode()) if abs(number) >= 2.0**53 else <object>number)
        value.text = view(digits)
        keep_copy(self.reader.arena, &value.text)
        return value.text

    cdef int64_t as_integer(self, const Member* member, Value value, int64_t low, int64_t high) except? -1:
        cdef Slice digits = self.as_digits(member, value)
        cdef size_t index, is_negative = digits.data[0] == c'-'
        cdef uint64_t size = 0
        if digits.size - is_negative <= 19:
            for index in range(is_negative, digits.size):
                size = 10 * size + (digits.data[index] - c'0')
            if size <= <uint64_t>(-low if is_negative else high):
                return -<int64_t>size if is_negative else <int64_t>size
        return wrong_type(member, f"from {low} to {high}")


cdef Scratch to_protobuf(bytes body):
    cdef Transcoder transcoder = Transcoder(body)
    transcoder.copy_members(REQUEST, 0)
    transcoder.peek()
    if transcoder.at < transcoder.end:
        transcoder.malformed()
    return transcoder.protobuf
