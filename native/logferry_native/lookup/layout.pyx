"""How an event's fields become a table's key and value, and come back out."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memchr, memcmp, memcpy, memset, strlen

from logferry_native.core.keys cimport name_of
from logferry_native.core.memory cimport (
    LONG_VALUE, append, append_byte, between, contents, keep, malformed, reserve, take,
)
from logferry_native.core.rows cimport JSON_NULL, NESTED, TEXT, Field, Kind, as_value, find_field, value_of
from logferry_native.core.scan cimport put_padded
from logferry_native.core.varints cimport read_number, read_text, write_text
from logferry_native.events.batch cimport derive
from logferry_native.events.objects cimport key_for
from logferry_native.json.writer cimport write_value
from logferry_native.lookup.table cimport stored_value
from logferry_native.values.addresses cimport (
    AF_INET, AF_INET6, Network, inet_ntop, is_mapped_ipv4, read_address, read_network,
)

cdef enum:
    ABSENT = 7  # Stored in place of a kind, for a value that the row lacks.

FAULTS = {
    NO_KEY: ("MissingKey", "it has no key"),
    NESTED_KEY: ("BadKey", "its key is an object or an array"),
    NOT_A_NETWORK: ("BadKey", "its key is not an address or a network"),
    NO_VALUE: ("MissingValue", "it has no value"),
    BAD_TIME: ("BadTimestamp", "its time is missing, or is neither RFC 3339 nor epoch milliseconds"),
    FUTURE_TIME: ("BadTimestamp", "its time is more than a day ahead of the clock"),
    TABLE_FULL: ("TableFull", "the table would have more than max_entries"),
    SECOND_BEGIN: ("TransactionFailed", "a transaction was still open, and is discarded"),
    STRAY_END: ("TransactionFailed", "no transaction is open"),
    FAULTY_TRANSACTION: ("TransactionFailed", "a row of the transaction was faulty, so the old table stays"),
    TWO_VALUES: ("ConflictingValues", "its key has another value in an earlier row"),
}


@cython.final
cdef class Columns:
    """Field names, and their keys in the current batch."""

    def __cinit__(self, names):
        self.names, self.bound = list(names), Scratch()
        self.count = len(self.names)

    cdef int bind(self, Store store) except -1:
        cdef int key
        self.bound.buffer.size = 0
        for name in self.names:
            key = key_for(&store.rows.keys, name)
            append(&self.bound.buffer, &key, sizeof(key))
        self.keys = <const int*>self.bound.buffer.data
        return 0


cdef inline void keep_bits(uint8_t* address, int bits) noexcept nogil:
    if bits < 128:
        address[bits // 8] &= <uint8_t>(0xFF00 >> bits % 8)
        memset(address + bits // 8 + 1, 0, 15 - bits // 8)
    address[16] = bits


@cython.final
cdef class Layout:
    def __cinit__(self, key_fields, value_fields, bint networks):
        self.row_keys, self.row_values, self.networks = Columns(key_fields), Columns(value_fields), networks
        self.key, self.value = Scratch(), Scratch()
        if not self.row_keys.count or not self.row_values.count or (networks and self.row_keys.count > 1):
            raise ValueError("a table needs a key and a value, and a table of networks just one key")

    def fill(self, Table table not None, Batch rows not None, size_t max_entries):
        cdef Store store = derive(rows)
        cdef const Entry* old
        cdef size_t index
        cdef Slice value
        cdef int fault
        if table.timed:
            raise ValueError("only a table without expiry is filled")
        self.row_keys.bind(store)
        self.row_values.bind(store)
        faults = []
        with nogil:
            for index in range(rows.count):
                fault = self.read_row_key(&rows.rows[index]) or self.read_values(&rows.rows[index])
                old = NULL if fault else table.find(contents(&self.key.buffer))
                value = contents(&self.value.buffer)
                if old != NULL and (
                    old.value_size != value.size or memcmp(stored_value(table, old).data, value.data, value.size) != 0
                ):
                    fault = TWO_VALUES
                elif not fault and not old and table.count >= max_entries:
                    fault = TABLE_FULL
                if fault:
                    with gil:
                        faults.append((index, *FAULTS[fault]))
                else:
                    table.put(contents(&self.key.buffer), value, NULL)
        return faults

    cdef int read_key(self, const Row* row, Columns columns) except -1 nogil:
        """Read the row's key into `self.key`, and return a Fault.

        Scalars count as their text, so 80 equals "80".
        """
        cdef const Field* field
        cdef size_t index
        self.key.buffer.size = 0
        for index in range(columns.count):
            field = find_field(row, columns.keys[index])
            if not field or field.kind == JSON_NULL:
                return NO_KEY
            if field.kind == NESTED:
                return NESTED_KEY
            if index + 1 < columns.count:
                write_text(&self.key.buffer, value_of(field).text)
            else:
                put_padded(reserve(&self.key.buffer, field.size), field.data, field.size)
                self.key.buffer.size += field.size
        return NO_FAULT

    cdef int read_row_key(self, const Row* row) except -1 nogil:
        cdef int fault = self.read_key(row, self.row_keys)
        cdef Slice text = contents(&self.key.buffer)
        cdef uint8_t[17] prefix
        cdef Network network
        if fault:
            return fault
        if not self.networks:
            if not self.saw_network and memchr(text.data, c'/', text.size):
                self.saw_network = read_network(text, &network)
            return NO_FAULT
        if not read_network(text, &network):
            return NOT_A_NETWORK
        memcpy(prefix, network.address, 16)
        keep_bits(prefix, network.bits)
        self.key.buffer.size = 0
        return append(&self.key.buffer, prefix, sizeof(prefix))

    cdef int read_values(self, const Row* row) except -1 nogil:
        cdef int fault = NO_VALUE
        cdef const Field* field
        cdef size_t index
        self.value.buffer.size = 0
        for index in range(self.row_values.count):
            field = find_field(row, self.row_values.keys[index])
            append_byte(&self.value.buffer, field.kind if field else <unsigned int>ABSENT)
            if field:
                write_text(&self.value.buffer, value_of(field).text)
                fault = NO_FAULT
        return fault

    cdef Entry* probe(self, Table table, int64_t hash) except? NULL nogil:
        """Find the live entry for the key that `read_key` read.

        In a table of networks, the longest prefix wins.
        """
        cdef uint8_t[17] prefix
        cdef Entry* entry
        cdef int bits, fewest
        if not self.networks:
            entry = table.find(contents(&self.key.buffer), hash)
            return entry if entry and entry.value_size else NULL
        if not read_address(contents(&self.key.buffer), prefix):
            return NULL
        fewest = 96 if is_mapped_ipv4(prefix) else 0
        for bits in range(128, fewest - 1, -1):
            if table.prefix_lengths[bits]:
                keep_bits(prefix, bits)
                entry = table.find(between(<char*>prefix, <char*>prefix + 17))
                if entry and entry.value_size:
                    return entry
        return NULL

    cdef int describe_key(self, Slice key, Arena* arena, Buffer* scratch, Value* out) except -1 nogil:
        """Convert a stored key to a field's value: text, or an array of texts if the key has several fields.
        """
        cdef const uint8_t* prefix = <const uint8_t*>key.data
        cdef char[64] text
        cdef bint is_ipv4
        cdef size_t index
        if self.networks and key.size == 17:
            is_ipv4 = is_mapped_ipv4(prefix)
            inet_ntop(AF_INET if is_ipv4 else AF_INET6, prefix + (12 if is_ipv4 else 0), text, sizeof(text))
            snprintf(&text[strlen(text)], 8, b"/%d", <int>(prefix[16] - (96 if is_ipv4 else 0)))
            key = between(text, &text[strlen(text)])
        keep(arena, &key)
        out[0] = as_value(key, TEXT)
        if self.row_keys.count == 1:
            return 0
        scratch.size = 0
        for index in range(self.row_keys.count):
            append_byte(scratch, c',' if index else c'[')
            if index + 1 < self.row_keys.count:
                read_text(&key, &out.text)
            else:
                out.text = key
            write_value(scratch, out[0])
        append_byte(scratch, c']')
        out[0] = as_value(contents(scratch), NESTED)
        return keep(arena, &out.text)

    cdef int describe_values(self, Slice stored, Store store, Buffer* scratch, Value* out) except -1 nogil:
        """Convert an entry's values to a field's value: the only one, or an object of them by name."""
        cdef size_t index
        if self.row_values.count == 1:
            return next_value(&stored, &store.rows.arena, out)
        scratch.size = 0
        for index in range(self.row_values.count):
            if next_value(&stored, &store.rows.arena, out):
                append_byte(scratch, c',' if scratch.size else c'{')
                write_value(scratch, as_value(name_of(&store.rows.keys, self.row_values.keys[index]), TEXT))
                append_byte(scratch, c':')
                write_value(scratch, out[0])
        append_byte(scratch, c'}')
        out[0] = as_value(contents(scratch), NESTED)
        return keep(&store.rows.arena, &out.text)


cdef int next_value(Slice* stored, Arena* arena, Value* value) except -1 nogil:
    """Copy the next of an entry's values into the arena. 0 if the row had none there."""
    cdef uint64_t kind
    cdef Slice text
    cdef char* copy
    read_number(stored, &kind)
    if kind == ABSENT:
        return 0
    if kind > NESTED:
        malformed()
    value.kind = <Kind>kind
    read_text(stored, &text)
    if text.size >= LONG_VALUE:
        keep(arena, &text)
        value.text = text
    else:
        copy = take(arena, text.size)
        value.text = between(copy, put_padded(copy, text.data, text.size))
    return 1
