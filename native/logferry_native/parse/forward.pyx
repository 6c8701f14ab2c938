"""The messages of Fluentd's Forward protocol to events."""

cimport cython
from cpython.conversion cimport Py_DTSF_ADD_DOT_0, PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

from logferry_native.core.digits cimport put_signed_before, put_unsigned_before
from logferry_native.core.keys cimport add_key, name_of, next_key
from logferry_native.core.memory cimport (
    Buffer, Scratch, Slice, append, append_byte, between, contents, is_same, keep, keep_copy, take, to_bytes, view,
)
from logferry_native.core.rows cimport (
    BOOLEAN, BYTES, JSON_NULL, NESTED, NUMBER, TEXT, Metadata, Rows, Store, Value, as_value, end_row, has_field,
    set_field, true_value,
)
from logferry_native.core.text cimport is_utf8, make_utf8
from logferry_native.events.batch cimport Batch, seal
from logferry_native.events.objects cimport key_for
from logferry_native.json.writer cimport write_value
from logferry_native.parse.clashes cimport append_suffix
from logferry_native.parse.msgpack cimport (
    ARRAY, BINARY, EXTENSION, FLOAT32, FLOAT64, MAP, NIL, SIGNED, STRING, TRUTH, UNSIGNED, Cursor, Item,
    big_endian, peek, read_item, read_string, skip, values_in,
)
from logferry_native.values.datum cimport Datum, load
from logferry_native.values.timestamps cimport Timestamp, put_timestamp, read_timestamp

cdef enum:
    MAX_DEPTH = 100
    MAX_NAME_SIZE = 1024  # of a tag, or a chunk's id
    MAX_RENAMED_SIZE = 128  # or a record that repeats one name would take cubic time
    MAX_GROUP_SIZE = 65536
    BATCH_SIZE = 1 << 20
    ROW_OVERHEAD = 64
    NANOS = 1_000_000_000

cdef enum:  # The keys of FIELD_NAMES.
    TIMESTAMP
    TAG
    PEER
    METADATA
    GROUP
    MALFORMED
    MESSAGE
    LOG
    PARTIAL_ID

cdef tuple FIELD_NAMES = ("timestamp", "tag", "peer", "metadata", "group", "malformed", "message", "log", "partial_id")
# Fluent Bit marks a group of entries with these in place of an EventTime's seconds.
cdef int64_t GROUP_START = 0xFFFFFFFFLL, GROUP_END = 0xFFFFFFFELL


cdef inline Cursor cursor_over(Slice data) noexcept:
    return Cursor(data.data, data.data + data.size)


cdef inline bint is_event_time(const Item* item) noexcept:
    return item.type == EXTENSION and item.data.size == 9 and item.data.data[0] == 0


def scan_msgpack(const unsigned char[::1] data not None, size_t start, uint64_t missing):
    if start >= <size_t>data.shape[0]:
        return 0, start, missing, start
    cdef const char* first = <const char*>&data[0]
    cdef Cursor cursor = Cursor(first + start, first + data.shape[0])
    cdef size_t whole = 0
    while cursor.at < cursor.end:
        missing = skip(&cursor, missing or 1)
        if missing:
            break
        whole = cursor.at - first
    cdef Item cut = peek(cursor)
    cdef uint64_t announced = cut.number if STRING <= cut.type <= EXTENSION else 0
    return whole, cursor.at - first, missing, <uint64_t>(cursor.at - first) + missing + announced


@cython.final
cdef class ForwardReader:
    cdef object emit, inflate
    cdef Store store
    cdef Metadata meta
    cdef Scratch json, padded
    cdef char[128] digits
    cdef size_t size
    cdef bytes tag, peer, group
    cdef Value[3] kept  # The tag, peer and group in the store's arena, if `is_kept`.
    cdef bint is_kept
    cdef public size_t other_signals

    def __cinit__(self, emit, inflate):
        self.emit, self.inflate, self.json, self.padded = emit, inflate, Scratch(), Scratch()

    def __len__(self):
        return self.store.rows.count if self.store is not None else 0

    def take(self):
        store, self.store = self.store, None
        return Batch() if store is None else seal(store)

    def read(self, bytes data not None, bytes peer not None, list chunks not None):
        cdef Cursor cursor = cursor_over(view(data))
        self.peer, self.is_kept = peer, False
        while cursor.at < cursor.end:
            self.read_message(&cursor, chunks)

    cdef int read_message(self, Cursor* cursor, list chunks) except -1:
        cdef Item head, tag, second
        cdef Cursor body, options
        if not read_item(cursor, &head):
            raise ValueError("a message is cut short")
        if head.type == NIL:  # a heartbeat
            return 0
        if not read_item(cursor, &tag) or head.type != ARRAY or head.number < 2 or not STRING <= tag.type <= BINARY:
            raise ValueError("a message is not a MessagePack array that starts with a tag")
        if tag.data.size > MAX_NAME_SIZE:
            raise ValueError(f"a tag is over {MAX_NAME_SIZE} bytes")
        body, second = cursor[0], peek(cursor[0])
        cdef bint is_single = second.type != ARRAY and not STRING <= second.type <= BINARY
        if second.type == ARRAY and head.number > 2:
            options = body
            is_single = self.has_metadata(&options) and peek(options).type == MAP
        if head.number < <uint64_t>(2 + is_single) or skip(cursor, 1 + is_single):
            raise ValueError("a message has no record")
        options = cursor[0]
        if skip(cursor, head.number - 2 - is_single):
            raise ValueError("a message is cut short")
        options.end = cursor.at
        chunk, compression, is_logs = self.read_options(options)

        if self.tag is None or self.group is not None or not is_same(view(self.tag), tag.data):
            self.tag, self.group, self.is_kept = to_bytes(tag.data), None, False
        if not is_logs:
            self.other_signals += 1
        elif is_single:
            self.add_entry(&body, 2)
        elif second.type == ARRAY:
            read_item(&body, &second)
            body.end = options.at
            self.add_entries(body)
        elif compression is None:
            self.add_packed(second.data)
        else:
            inflated = self.inflate(to_bytes(second.data), compression)
            self.add_packed(view(inflated))
        if chunk is not None:
            chunks.append(chunk)
        return 0

    cdef bint has_metadata(self, Cursor* cursor) noexcept:
        """Pass Fluent Bit's [time, metadata], if that is what comes."""
        cdef Item item
        if not read_item(cursor, &item) or item.type != ARRAY or item.number != 2:
            return False
        return read_item(cursor, &item) and item.type < ARRAY and peek(cursor[0]).type == MAP and not skip(cursor, 1)

    cdef tuple read_options(self, Cursor cursor):
        cdef Item head, name, value
        cdef const char* start
        chunk, compression, is_logs = None, None, True
        if read_item(&cursor, &head) and head.type == MAP:
            for _ in range(head.number):
                name = peek(cursor)
                skip(&cursor, 1)
                start, value = cursor.at, peek(cursor)
                skip(&cursor, 1)
                if is_same(name.data, view(b"chunk")) and value.type != NIL:
                    if cursor.at - start > MAX_NAME_SIZE:
                        raise ValueError(f"a chunk's id is over {MAX_NAME_SIZE} bytes")
                    chunk = to_bytes(between(start, cursor.at))
                elif is_same(name.data, view(b"compressed")) and to_bytes(value.data) in (b"gzip", b"zstd"):
                    compression = to_bytes(value.data).decode()
                elif is_same(name.data, view(b"fluent_signal")):
                    is_logs = value.type != UNSIGNED or value.number == 0
        return chunk, compression, is_logs

    cdef int add_packed(self, Slice entries) except -1:
        cdef Cursor cursor = cursor_over(entries)
        while cursor.at < cursor.end:
            if peek(cursor).type != ARRAY or skip(&cursor, 1):
                raise ValueError("packed entries are not whole MessagePack arrays")
        return self.add_entries(cursor_over(entries))

    # From here on the cursor is known to hold whole values.

    cdef int add_entries(self, Cursor cursor) except -1:
        cdef Item head
        while cursor.at < cursor.end:
            head = peek(cursor)
            if head.type == ARRAY and head.number == 2:
                read_item(&cursor, &head)
                self.add_entry(&cursor, 2)
            else:
                self.add_entry(&cursor, 1)
        return 0

    cdef int add_entry(self, Cursor* cursor, int count) except -1:
        """Add a time and a record if `count` is 2. Whatever else comes is kept as a malformed event."""
        cdef Rows* rows = self.open_store()
        cdef Cursor time = cursor[0], metadata = cursor[0], record = cursor[0]
        cdef Timestamp timestamp = Timestamp(self.meta.stream.read_at // NANOS, self.meta.stream.read_at % NANOS)
        cdef Item item
        cdef bint has_metadata = count == 2 and self.has_metadata(&record)
        if has_metadata:
            read_item(&time, &item)
            metadata = time
            skip(&metadata, 1)
        else:
            record = time
            skip(&record, count - 1)
        item = peek(time)
        cdef bint is_sound = count == 2 and peek(record).type == MAP
        if is_sound and is_event_time(&item) and <int64_t>big_endian(item.data.data + 1, 4) >= GROUP_END:
            cursor[0] = record
            if self.mark_group(cursor, <int64_t>big_endian(item.data.data + 1, 4) == GROUP_START):
                return 0
            is_sound = False
        cursor[0] = record
        cdef bint is_dated = count == 1 or self.read_time(time, &timestamp)
        cdef char* text = take(&rows.arena, 40)
        set_field(rows, TIMESTAMP, as_value(between(text, text + put_timestamp(text, timestamp)), TEXT))
        set_field(rows, TAG, self.kept[0])
        set_field(rows, PEER, self.kept[1])
        if self.group is not None:
            set_field(rows, GROUP, self.kept[2])
        if has_metadata and peek(metadata).number:
            set_field(rows, METADATA, self.read_value(&metadata))
        if not is_dated:
            set_field(rows, key_for(&rows.keys, "timestamp_extracted"), self.read_value(&time))
        if not (is_sound and is_dated):
            set_field(rows, MALFORMED, true_value())
        if is_sound:
            self.add_record(rows, cursor, not is_dated)
        else:
            set_field(rows, MESSAGE, self.read_value(cursor))
        self.meta.position = self.meta.offset = rows.count
        self.size += rows.bare_sizes + ROW_OVERHEAD
        end_row(rows, &self.meta)
        if self.size >= BATCH_SIZE:
            self.emit()
        return 0

    cdef Rows* open_store(self) except NULL:
        cdef Batch stream
        cdef int index
        if self.store is None:
            stream, self.store, self.size, self.is_kept = Batch([{}]), Store(), 0, False
            self.store.inherit(stream.store)
            self.meta = stream.rows.meta
            for name in FIELD_NAMES:
                key_for(&self.store.rows.keys, name)
        if not self.is_kept:
            for index, text in enumerate((self.tag, self.peer, self.group or b"")):
                self.kept[index] = as_value(view(text), NESTED if index == 2 else TEXT)
                keep(&self.store.rows.arena, &self.kept[index].text)
            self.is_kept = True
        return &self.store.rows

    cdef bint mark_group(self, Cursor* record, bint starts) except -1:
        """False if the group's description is too large to give to each of its events."""
        cdef bint is_empty = not peek(record[0]).number
        self.json.buffer.size = 0
        self.write_json(record, 0)
        cdef bint fits = self.json.buffer.size <= MAX_GROUP_SIZE
        self.group = to_bytes(contents(&self.json.buffer)) if starts and fits and not is_empty else None
        self.is_kept = False
        return fits

    cdef bint read_time(self, Cursor cursor, Timestamp* timestamp) except -1:
        """Leaves `timestamp` as it is for nil and 0, which mean the present, and for what is no time."""
        cdef Item item = peek(cursor)
        cdef Timestamp given
        cdef Datum datum
        if item.type == NIL or (item.type == UNSIGNED and not item.number):
            return True
        if not (is_event_time(&item) or UNSIGNED <= item.type <= FLOAT64):
            return False
        if item.type == EXTENSION:
            timestamp[0] = event_time(&item)
            return True
        load(self.read_scalar(&cursor), &datum)
        if not read_timestamp(&datum, &given):
            return False
        timestamp[0] = given
        return True

    cdef int add_record(self, Rows* rows, Cursor* cursor, bint has_renamed) except -1:
        """`has_renamed` says that the row holds a NAME_extracted of ours, which the record must not replace."""
        cdef Item head
        cdef Slice name
        cdef Value value, log
        cdef uint32_t key, own = 0  # `own` has a bit for each key that the entry itself has set.
        cdef bint has_log = False
        for key in range(<uint32_t>MESSAGE):
            own |= has_field(rows, key) << key
        read_item(cursor, &head)
        for _ in range(head.number):
            if not read_string(cursor, &name):
                name = self.read_scalar(cursor).text
            # Records mostly repeat their keys' order, and then the name needs no copy, check or hash.
            key = rows.keys.items[rows.keys.latest].next_key_id
            if is_same(name_of(&rows.keys, key), name):
                rows.keys.latest = key
            else:
                name = self.pad(name)
                make_utf8(&rows.arena, &name)
                key = next_key(&rows.keys, name)
            if (key < MESSAGE and own >> key & 1) or (has_renamed and has_field(rows, key)):
                key, has_renamed = self.free_key(rows, key), True
            if read_string(cursor, &value.text):
                value.kind = TEXT
                keep_copy(&rows.arena, &value.text)
            else:
                value = self.read_value(cursor)
            if key == LOG:
                log, has_log = value, True
            else:
                set_field(rows, key, value)
        if has_log:
            # Docker may cut a line inside a character. As text, each half would be repaired before the join.
            if has_field(rows, PARTIAL_ID) and log.kind == TEXT and not is_utf8(log.text):
                log.kind = BYTES
            set_field(rows, LOG if has_field(rows, MESSAGE) else MESSAGE, log)
        return 0

    cdef int free_key(self, Rows* rows, uint32_t key) except -1:
        """The first NAME_extracted, NAME_extracted_extracted and so on that the row lacks."""
        cdef Buffer* name = &self.json.buffer
        name.size = 0
        append(name, name_of(&rows.keys, key).data, name_of(&rows.keys, key).size)
        while has_field(rows, key) and name.size < MAX_RENAMED_SIZE:
            append_suffix(name)
            key = add_key(&rows.keys, contents(name))
        return key

    cdef Value read_value(self, Cursor* cursor) except *:
        """The next value, kept in the store."""
        cdef Value value
        if peek(cursor[0]).type >= ARRAY:
            self.json.buffer.size = 0
            self.write_json(cursor, 0)
            value = as_value(contents(&self.json.buffer), NESTED)
        else:
            value = self.read_scalar(cursor)
        keep_copy(&self.store.rows.arena, &value.text)
        return value

    cdef int write_json(self, Cursor* cursor, int depth) except -1:
        cdef Buffer* out = &self.json.buffer
        cdef Item head = peek(cursor[0])
        cdef Value value
        cdef uint64_t index
        if head.type < ARRAY or depth == MAX_DEPTH:
            value = self.read_scalar(cursor)
            return write_value(out, as_value(self.pad(value.text), value.kind))
        read_item(cursor, &head)
        append_byte(out, c'{' if head.type == MAP else c'[')
        for index in range(head.number):
            if index:
                append_byte(out, c',')
            if head.type == MAP:
                write_value(out, as_value(self.pad(self.read_scalar(cursor).text), TEXT))
                append_byte(out, c':')
            self.write_json(cursor, depth + 1)
        return append_byte(out, c'}' if head.type == MAP else c']')

    cdef Slice pad(self, Slice text) except *:
        self.padded.buffer.size = 0
        append(&self.padded.buffer, text.data, text.size)
        return contents(&self.padded.buffer)

    cdef Value read_scalar(self, Cursor* cursor) except *:
        """The next value, valid until the next call. What JSON has no form for is given as its own bytes."""
        cdef const char* start = cursor.at
        cdef char* digits = self.digits
        cdef Item item
        read_item(cursor, &item)
        if item.type == STRING or item.type == BINARY:
            return as_value(item.data, TEXT if item.type == STRING or is_utf8(item.data) else BYTES)
        if item.type == UNSIGNED:
            return as_value(put_unsigned_before(digits + 32, item.number), NUMBER)
        if item.type == SIGNED:
            return as_value(put_signed_before(digits + 32, <int64_t>item.number), NUMBER)
        if item.type == FLOAT32 or item.type == FLOAT64:
            return put_float(digits, &item)
        if item.type == NIL:
            return as_value(view(b"null"), JSON_NULL)
        if item.type == TRUTH:
            return as_value(view(b"true") if item.number else view(b"false"), BOOLEAN)
        if is_event_time(&item):
            return as_value(between(digits, digits + put_timestamp(digits, event_time(&item))), TEXT)
        skip(cursor, values_in(&item))
        return as_value(between(start, cursor.at), BYTES)


cdef inline Timestamp event_time(const Item* item) noexcept:
    cdef uint64_t nanos = big_endian(item.data.data + 5, 4)
    return Timestamp(big_endian(item.data.data + 1, 4) + nanos // NANOS, nanos % NANOS)


cdef Value put_float(char* to, const Item* item) except *:
    cdef uint32_t bits = <uint32_t>item.number
    cdef float single
    cdef double number
    memcpy(&single, &bits, 4)
    memcpy(&number, &item.number, 8)
    if item.type == FLOAT32:
        number = single
    cdef char* text = PyOS_double_to_string(number, c'r', 0, Py_DTSF_ADD_DOT_0, NULL)
    cdef size_t size = strlen(text)
    memcpy(to, text, size)
    PyMem_Free(text)
    return as_value(between(to, to + size), NUMBER if isfinite(number) else TEXT)
