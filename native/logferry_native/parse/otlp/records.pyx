"""The log records of an OTLP request to events. JSON is turned into protobuf first."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from logferry_native.core.keys cimport add_key, name_of, next_key
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, is_same, keep_copy, take, view,
)
from logferry_native.core.rows cimport (
    JSON_NULL, TEXT, Metadata, Rows, Store, Value, as_value, end_row, has_field, remove_field, set_field, value_of,
)
from logferry_native.core.text cimport make_utf8, put_hex, write_json_string
from logferry_native.events.batch cimport Batch, seal
from logferry_native.events.objects cimport from_python, key_for
from logferry_native.parse.clashes cimport rename_extracted
from logferry_native.parse.otlp.from_json cimport to_protobuf
from logferry_native.parse.otlp.values cimport ValueReader, read_integer
from logferry_native.parse.otlp.wire cimport (
    GROUP_HEAD, GROUP_MEMBERS, RECORD_ATTRIBUTES, RECORD_BODY, RECORD_EVENT_NAME, RECORD_FLAGS,
    RECORD_OBSERVED_TIME, RECORD_SEVERITY_NUMBER, RECORD_SEVERITY_TEXT, RECORD_SPAN_ID, RECORD_TIME,
    RECORD_TRACE_ID, RESOURCE_ATTRIBUTES, RESOURCE_LOGS, SCOPE_ATTRIBUTES, SCOPE_NAME, SCOPE_VERSION, Cursor, Item,
    cursor_over, read_item,
)
from logferry_native.values.timestamps cimport Timestamp, put_timestamp

cdef enum:  # The keys of FIELD_NAMES. Those before TIMESTAMP come from the resource and the scope.
    RESOURCE = 4
    SCOPE
    TIMESTAMP
    MESSAGE
    SEVERITY
    SEVERITY_NUMBER
    TRACE_ID
    SPAN_ID
    TRACE_FLAGS
    EVENT_NAME

cdef enum:  # The keys of ATTRIBUTE_NAMES. Those before LEVEL_ATTRIBUTE become the first of FIELD_NAMES.
    LEVEL_ATTRIBUTE = 4
    SEVERITY_ATTRIBUTE

cdef enum:
    NANOS = 1_000_000_000

cdef tuple FIELD_NAMES = (
    "host", "namespace", "pod", "container", "resource", "scope", "timestamp", "message", "severity",
    "severity_number", "trace_id", "span_id", "trace_flags", "event_name",
)
cdef tuple ATTRIBUTE_NAMES = (
    "host.name", "k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "level", "severity",
)
# Each has four severity numbers, from 1 on.
cdef tuple SEVERITIES = ("trace", "debug", "info", "warn", "error", "fatal")


@cython.final
@cython.internal
cdef class RequestReader:
    """Its methods that return a bint return False if the request is over a limit."""

    cdef Store events
    cdef Rows* rows
    cdef ValueReader values
    cdef Metadata meta
    cdef Value[6] severities
    cdef Value[<int>TIMESTAMP] shared  # By key. The text's data is NULL if the field is absent.
    cdef size_t max_events, scope_count, copies_room

    def __cinit__(self, size_t max_events, size_t max_copies_size, bint is_json):
        cdef Batch stream = Batch([{}])
        cdef int index
        self.events, self.values = Store(), ValueReader()
        self.events.inherit(stream.store)
        self.meta, self.rows = stream.rows.meta, &self.events.rows
        self.values.arena, self.values.is_from_json = &self.rows.arena, is_json
        self.max_events, self.copies_room = max_events, max_copies_size
        for name in FIELD_NAMES:
            key_for(&self.rows.keys, name)
        for name in ATTRIBUTE_NAMES:
            key_for(&self.values.new_map(0).keys, name)
        for index, name in enumerate(SEVERITIES):
            from_python(&self.rows.arena, name, &self.severities[index])

    cdef bint read_request(self, Slice request) except -1:
        keep_copy(&self.rows.arena, &request)
        cdef Cursor cursor = cursor_over(request)
        cdef Item item
        cdef size_t count = 0
        while read_item(&cursor, &item):
            if item.tag == RESOURCE_LOGS:
                count += 1
                if count > self.max_events or not self.read_resource_logs(item.data):
                    return False
        return True

    cdef bint read_resource_logs(self, Slice message) except -1:
        cdef Cursor cursor = cursor_over(message)
        cdef Item item
        self.read_resource(cursor)
        while read_item(&cursor, &item):
            if item.tag == GROUP_MEMBERS:
                self.scope_count += 1
                if self.scope_count > self.max_events or not self.read_scope_logs(item.data):
                    return False
        return True

    cdef bint read_scope_logs(self, Slice message) except -1:
        cdef Cursor cursor = cursor_over(message)
        cdef Item item
        cdef size_t key, size = 0
        self.read_scope(cursor)
        for key in range(<size_t>TIMESTAMP):
            size += self.shared[key].text.size
        while read_item(&cursor, &item):
            if item.tag == GROUP_MEMBERS:
                if self.rows.count == self.max_events or size > self.copies_room:
                    return False
                self.copies_room -= size
                self.add_record(item.data)
        return True

    cdef int read_resource(self, Cursor group) except -1:
        cdef Rows* attributes = self.values.new_map(0)
        cdef Item item
        cdef int key
        while read_item(&group, &item):
            if item.tag == GROUP_HEAD:
                self.values.add_pairs(attributes, item.data, RESOURCE_ATTRIBUTES)
        for key in range(<int>SCOPE):
            self.shared[key].text = between(NULL, NULL)
        for key in range(<int>RESOURCE):
            if has_field(attributes, key):
                self.values.read(field_value(attributes, key).text, &self.shared[key])
                remove_field(attributes, key)
        if attributes.field_count:
            self.values.write_map(attributes, 0)
            self.values.keep_json(&self.shared[<int>RESOURCE])
        return 0

    cdef int read_scope(self, Cursor group) except -1:
        cdef Rows* attributes = self.values.new_map(0)
        cdef Buffer* json = &self.values.json.buffer
        cdef Slice name = between(NULL, NULL), version = name
        cdef Cursor scope
        cdef Item head, item
        self.shared[<int>SCOPE].text = name
        while read_item(&group, &head):
            scope = cursor_over(head.data)
            while head.tag == GROUP_HEAD and read_item(&scope, &item):
                if item.tag == SCOPE_NAME:
                    name = item.data
                elif item.tag == SCOPE_VERSION:
                    version = item.data
                elif item.tag == SCOPE_ATTRIBUTES:
                    self.values.add_pair(attributes, item.data)
        if name.size:
            start_member(json, b'"name":')
            write_json_string(json, self.as_text(name).text)
        if version.size:
            start_member(json, b'"version":')
            write_json_string(json, self.as_text(version).text)
        if attributes.field_count:
            start_member(json, b'"attributes":')
            self.values.write_map(attributes, 0)
        if json.size:
            append_byte(json, c'}')
            self.values.keep_json(&self.shared[<int>SCOPE])
        return 0

    cdef int add_record(self, Slice record) except -1:
        cdef Rows* rows = self.rows
        cdef Rows* attributes = self.values.new_map(0)
        cdef Cursor cursor = cursor_over(record)
        cdef Slice body = between(record.data, record.data)
        cdef Slice severity = body, trace_id = body, span_id = body, event_name = body
        cdef uint64_t time = 0, observed_time = 0, flags = 0
        cdef int32_t severity_number = 0
        cdef uint32_t index
        cdef Item item
        cdef Value value
        while read_item(&cursor, &item):
            if item.tag == RECORD_ATTRIBUTES:
                self.values.add_pair(attributes, item.data)
            elif item.tag == RECORD_TIME:
                time = item.number
            elif item.tag == RECORD_OBSERVED_TIME:
                observed_time = item.number
            elif item.tag == RECORD_SEVERITY_NUMBER:
                severity_number = <int32_t>item.number
            elif item.tag == RECORD_SEVERITY_TEXT:
                severity = item.data
            elif item.tag == RECORD_BODY:
                body = item.data
            elif item.tag == RECORD_FLAGS:
                flags = item.number
            elif item.tag == RECORD_TRACE_ID:
                trace_id = item.data
            elif item.tag == RECORD_SPAN_ID:
                span_id = item.data
            elif item.tag == RECORD_EVENT_NAME:
                event_name = item.data

        self.set_time(time or observed_time or <uint64_t>self.meta.stream.read_at)
        self.values.read(body, &value)
        if value.kind != JSON_NULL:
            set_field(rows, MESSAGE, value)
        self.set_severity(self.as_text(severity), severity_number, attributes)
        if trace_id.size:
            self.set_id(TRACE_ID, trace_id)
        if span_id.size:
            self.set_id(SPAN_ID, span_id)
        if flags:
            read_integer(&rows.arena, flags, &value)
            set_field(rows, TRACE_FLAGS, value)
        if event_name.size:
            set_field(rows, EVENT_NAME, self.as_text(event_name))
        for index in range(<uint32_t>TIMESTAMP):
            if self.shared[index].text.data:
                set_field(rows, index, self.shared[index])
        for index in range(attributes.field_count):
            self.values.read(value_of(&attributes.fields[index]).text, &value)
            self.set_attribute(name_of(&attributes.keys, attributes.fields[index].key), value)
        self.meta.position = self.meta.offset = rows.count
        return end_row(rows, &self.meta)

    cdef Value as_text(self, Slice text) except *:
        make_utf8(&self.rows.arena, &text)
        return as_value(text, TEXT)

    cdef int set_time(self, uint64_t nanos) except -1:
        cdef char* text = take(&self.rows.arena, 32)
        cdef int size = put_timestamp(text, Timestamp(nanos // NANOS, nanos % NANOS))
        return set_field(self.rows, TIMESTAMP, as_value(between(text, text + size), TEXT))

    cdef int set_severity(self, Value severity, int32_t number, const Rows* attributes) except -1:
        cdef Value value
        cdef int key
        if not severity.text.size and 1 <= number <= 24:
            severity = self.severities[(number - 1) // 4]
        if severity.text.size:
            # A shipper takes the severity from a field, which it also sends as an attribute.
            for key in range(<int>LEVEL_ATTRIBUTE, SEVERITY_ATTRIBUTE + 1):
                if has_field(attributes, key):
                    self.values.read(field_value(attributes, key).text, &value)
                    if is_equal(value, severity):
                        return 0
            set_field(self.rows, SEVERITY, severity)
        if number:
            read_integer(&self.rows.arena, number, &value)
            set_field(self.rows, SEVERITY_NUMBER, value)
        return 0

    cdef int set_id(self, uint32_t key, Slice given) except -1:
        """Set it in lower-case hex. In JSON it is hex already, in either case."""
        cdef size_t index, size = given.size if self.values.is_from_json else 2 * given.size
        cdef char* text = take(&self.rows.arena, size)
        cdef uint8_t byte
        for index in range(given.size):
            byte = given.data[index]
            if self.values.is_from_json:
                text[index] = byte | 0x20 if c'A' <= byte <= c'Z' else byte
            else:
                put_hex(text + 2 * index, byte, 2)
        return set_field(self.rows, key, as_value(between(text, text + size), TEXT))

    cdef int set_attribute(self, Slice name, Value value) except -1:
        cdef uint32_t key = next_key(&self.rows.keys, name)
        while has_field(self.rows, key):
            if is_equal(field_value(self.rows, key), value):
                return 0
            rename_extracted(&self.rows.arena, &name)
            key = add_key(&self.rows.keys, name)
        return set_field(self.rows, key, value)


cdef inline Value field_value(const Rows* rows, uint32_t key) noexcept:
    return value_of(&rows.fields[rows.keys.items[key].slot])


cdef inline bint is_equal(Value a, Value b) noexcept:
    return a.kind == b.kind and is_same(a.text, b.text)


cdef int start_member(Buffer* json, bytes label) except -1:
    append_byte(json, c',' if json.size else c'{')
    return append(json, <const char*>label, len(label))


def parse_otlp(bytes body not None, size_t max_events, size_t max_copies_size, *, bint is_json=False):
    cdef RequestReader reader = RequestReader(max_events, max_copies_size, is_json)
    cdef Scratch protobuf = to_protobuf(body) if is_json else None
    return seal(reader.events) if reader.read_request(contents(&protobuf.buffer) if is_json else view(body)) else None
