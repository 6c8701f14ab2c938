"""Turns many rows into dicts, and many dicts into rows, without redoing the work for what they repeat."""

cimport cython
from cpython.dict cimport PyDict_Copy, PyDict_Next
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from logferry_native.core.keys cimport name_of
from logferry_native.core.memory cimport reserve
from logferry_native.core.rows cimport NESTED, NUMBER, TEXT, Value, make_field, set_field, value_of
from logferry_native.core.scan cimport equal_padded, find_unplain, lowest_bit
from logferry_native.core.text cimport is_utf8
from logferry_native.events.objects cimport from_python, key_for, set_fields, to_python, to_str

from logferry_native.events.objects import naming_field


cdef extern from "Python.h":
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 largest)
    void* PyUnicode_1BYTE_DATA(object text)
    int PyDict_SetItem(object mapping, PyObject* name, PyObject* item) except -1


cdef enum:
    TAGGED_BYTES = 7


cdef struct Member:
    PyObject* name  # Borrowed from DictMaker.names.
    PyObject* item  # Borrowed from the template's dict. NULL until the dict has the name.
    uint64_t tag  # The tag_of the latest value.
    uint32_t slot  # Where in DictMaker.values that value belongs.
    uint32_t key


cdef inline size_t slot_of(uint64_t number, size_t slots) noexcept:
    """Fibonacci hashing, for a power of two of slots."""
    return (number * 0x9E3779B97F4A7C15ULL) >> (64 - lowest_bit(slots))


@cython.final
cdef class DictTemplate:
    """The latest event with one key sequence. Copying a dict is much faster than inserting its keys."""

    def __cinit__(self):
        self.event = {}

    def __dealloc__(self):
        free(self.members.data)


cdef DictTemplate NO_FIELDS = DictTemplate()


cdef inline bint fits(DictTemplate template, const Row* row) noexcept:
    cdef const Member* members = <const Member*>template.members.data
    cdef uint32_t index, difference = 0
    if template.count != row.count:
        return False
    for index in range(row.count):
        difference |= members[index].key ^ row.fields[index].key
    return not difference


@cython.final
cdef class DictMaker:
    """Makes a new dict of each row of one store. The dicts share immutable values, and nothing else."""

    def __cinit__(self, Store store not None):
        self.store, self.names, self.templates = store, [None] * store.keys.count, [None] * TEMPLATE_SLOTS
        self.latest = NO_FIELDS

    def __dealloc__(self):
        cdef int index
        for index in range(CACHED_KEYS * VALUES_PER_KEY):
            Py_XDECREF(self.values[index].item)

    cdef dict make(self, const Row* row):
        cdef uint32_t index
        cdef uint64_t tag
        if not fits(self.latest, row):
            self.latest = self.template_for(row)
        cdef dict event = self.latest.event
        cdef Member* members = <Member*>self.latest.members.data
        # This loop has no unpredictable branch, so the processor can load the values in parallel.
        for index in range(row.count):
            tag = members[index].tag = tag_of(&row.fields[index])
            members[index].slot = members[index].key % CACHED_KEYS * VALUES_PER_KEY + slot_of(tag, VALUES_PER_KEY)
        for index in range(row.count):
            item = item_for(self, &row.fields[index], &members[index])
            if <PyObject*>item != members[index].item:
                PyDict_SetItem(event, members[index].name, <PyObject*>item)
                members[index].item = <PyObject*>item
        return PyDict_Copy(event)

    cdef DictTemplate template_for(self, const Row* row):
        cdef uint64_t hash = 0
        cdef uint32_t index, key
        for index in range(row.count):
            hash = 31 * hash + row.fields[index].key + 1
        cdef size_t slot = slot_of(hash, TEMPLATE_SLOTS)
        cdef DictTemplate template = self.templates[slot]
        if template is not None and fits(template, row):
            return template
        template = DictTemplate.__new__(DictTemplate)
        template.count = row.count
        cdef Member* members = <Member*>reserve(&template.members, row.count * sizeof(Member))
        for index in range(row.count):
            key = row.fields[index].key
            name = self.names[key]
            if name is None:
                name = self.names[key] = to_str(name_of(self.store.keys, key))
            members[index] = Member(<PyObject*>name, NULL, 0, 0, key)
        self.templates[slot] = template
        return template


cdef inline uint64_t tag_of(const Field* field) noexcept:
    """A value's last TAGGED_BYTES bytes, its kind and its size up to 15. It is zero only for an empty value."""
    cdef uint64_t word
    cdef size_t size = min(field.size, <uint32_t>TAGGED_BYTES)
    if not size:
        return 0
    memcpy(&word, field.data + field.size - size, sizeof(word))
    return word << (64 - 8 * size) | field.kind << 4 | min(field.size, <uint32_t>15)


cdef inline object item_for(DictMaker maker, const Field* field, const Member* member):
    """The field's value as an object: one that its key had lately, or else a new one."""
    cdef CachedValue* cached = &maker.values[member.slot]
    cdef const char* end = field.data + field.size
    if not member.tag:
        return to_python(value_of(field))
    if cached.tag == member.tag and (
        field.size <= TAGGED_BYTES
        or cached.field.size == field.size and equal_padded(cached.field.data, field.data, field.size)
    ):
        return <object>cached.item
    cdef bint plain = field.kind == TEXT and find_unplain(field.data, end) == end
    if plain:
        item = PyUnicode_New(field.size, 127)
        memcpy(PyUnicode_1BYTE_DATA(item), field.data, field.size)
    else:
        item = to_python(value_of(field))
        if not stands_for(item, field):
            return item
    Py_INCREF(item)
    Py_XDECREF(cached.item)
    cached[0] = CachedValue(member.tag, <PyObject*>item, make_field(field.data, field.size, 0, field.kind, plain))
    maker.by_address[slot_of(<uintptr_t><PyObject*>item, ADDRESS_SLOTS)] = member.slot
    return item


cdef bint stands_for(object item, const Field* field) noexcept:
    """Whether an object that was made from a field is immutable, and converts back to the same bytes."""
    if field.kind == TEXT:
        return is_utf8(value_of(field).text)
    if field.kind == NUMBER:
        return type(item) is int or type(item) is float  # A SpelledNumber's spelling can be set.
    return field.kind != NESTED


cdef inline const Field* field_for(DictMaker maker, PyObject* item, size_t index) noexcept:
    """The field that this very object was made from, or NULL if the maker does not know.

    Most values are still at the `index` that they had in the latest dict.
    """
    cdef const CachedValue* cached
    if index < maker.latest.count:
        cached = &maker.values[(<const Member*>maker.latest.members.data)[index].slot]
        if cached.item == item:
            return &cached.field
    cached = &maker.values[maker.by_address[slot_of(<uintptr_t>item, ADDRESS_SLOTS)]]
    return &cached.field if cached.item == item else NULL


@cython.final
cdef class RowMaker:
    """Fills a store from dicts. A value that `source` made is not copied: its field points into that store."""

    def __cinit__(self, Store store not None, DictMaker source):
        self.store, self.source, self.names = store, source, []
        if source is not None:
            store.inherit(source.store)

    cdef int set_fields(self, object event) except -1:
        """Put an event's fields in the row under construction."""
        cdef Rows* rows = &self.store.rows
        cdef Py_ssize_t position = 0, count
        cdef PyObject* name
        cdef PyObject* item
        cdef const Field* field = NULL
        cdef Value value
        if type(event) is not dict:  # A subclass may have its own order, or its own `items`.
            return set_fields(rows, event)
        cdef DictMaker source = self.source
        count = len(<dict>event)
        while PyDict_Next(event, &position, &name, &item):
            if source is not None:
                field = field_for(source, item, rows.field_count)
            if field:
                copy_field(rows, key_of(self, name), field[0])
                continue
            # Converting may run Python code, which could take these out of the dict.
            held_name, held_item = <object>name, <object>item
            try:
                from_python(&rows.arena, held_item, &value)
            except (TypeError, ValueError) as error:
                raise naming_field(held_name, error) from None
            set_field(rows, key_of(self, name), value)
            if len(<dict>event) != count:
                raise RuntimeError("dictionary changed size during iteration")
        return 0

    cdef int add_name(self, object name) except -1:
        cdef int key = key_for(&self.store.rows.keys, name)
        if 2 * len(self.names) == NAME_SLOTS:
            memset(self.keys, 0, sizeof(self.keys))
            self.names = [name]
        else:
            self.names.append(name)
        entry_for(self, <PyObject*>name)[0] = CachedName(<PyObject*>name, key)
        return key


cdef inline int copy_field(Rows* rows, uint32_t key, Field field) except -1:
    """Like set_field, but it keeps the `plain` mark."""
    set_field(rows, key, value_of(&field))
    field.key = key
    rows.fields[rows.keys.items[key].slot] = field
    return 0


cdef inline CachedName* entry_for(RowMaker maker, PyObject* name) noexcept:
    """The entry that holds this very object, or the empty one where it belongs."""
    cdef size_t slot = slot_of(<uintptr_t>name, NAME_SLOTS)
    while maker.keys[slot].name != name and maker.keys[slot].name:
        slot = (slot + 1) % NAME_SLOTS
    return &maker.keys[slot]


cdef inline int key_of(RowMaker maker, PyObject* name) except -1:
    cdef const CachedName* entry = entry_for(maker, name)
    return entry.key if entry.name else maker.add_name(<object>name)
