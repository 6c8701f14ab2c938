"""Reads the members of maps and lists, orders them, and writes them as a new value."""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcmp

from logferry_native.core.memory cimport Scratch, append, append_byte, between
from logferry_native.core.rows cimport JSON_NULL
from logferry_native.core.text cimport write_json_string
from logferry_native.json.reader cimport FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_next
from logferry_native.json.writer cimport write_value
from logferry_native.spl.nodes cimport MAX_ARGUMENTS, Call, define, evaluate_child
from logferry_native.values.datum cimport DOCUMENT, MAX_VALUE_SIZE, STRING, UNKNOWN, fail, give_scratch, store
from logferry_native.values.loose_json cimport repair_text


cdef extern from *:
    """
    static const char lf_null_text[72] = "null";
    """
    const char* NULL_TEXT "lf_null_text"

cdef enum:
    MAX_GROWTH = 32
    ALWAYS_ALLOWED = 4096


@cython.final
@cython.internal
cdef class GatherCall(Call):
    cdef Gather gather
    cdef Scratch members

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef Datum[MAX_ARGUMENTS] arguments
        cdef int index
        if self.takes[0] != c'z':
            return Call.evaluate(self, scope, out)
        for index in range(self.child_count):
            evaluate_child(self, index, scope, &arguments[index])
        return self.apply(scope, arguments, out)

    cdef int apply(self, Scope* scope, Datum* arguments, Datum* out) except -1 nogil:
        self.members.buffer.size = 0
        return self.gather(scope, arguments, self.child_count, &self.members.buffer, out)


@cython.final
@cython.internal
cdef class GatherFunction(Function):
    cdef Gather gather

    def __call__(self, *arguments):
        cdef GatherCall call = GatherCall()
        if not self.least <= len(arguments) <= self.most:
            raise ValueError(f"it takes {self.least} to {self.most} arguments")
        if self.takes == "zz" and len(arguments) % 2:
            raise ValueError("give a value after each name")
        call.prepare(arguments, self.takes)
        call.gather, call.members = self.gather, Scratch()
        return call


cdef Function define_gather(Gather function, str takes):
    """Like nodes.define. `takes` may also be z, for any number of values that may be null, or zz, for pairs."""
    cdef Function plain = define(NULL, takes)
    cdef GatherFunction defined = GatherFunction()
    defined.gather, defined.takes = function, plain.takes
    defined.least, defined.most = plain.least, plain.most
    if takes[0] == "z":
        defined.least, defined.most = 0, MAX_ARGUMENTS
    return defined


cdef int add_member(Buffer* members, Slice name, Value value) except -1 nogil:
    cdef Member member = Member(name, value, count_of(members))
    if members.size > MAX_VALUE_SIZE:
        fail(b"a map or list has too many members for a function: over 2.7 million")
    return append(members, &member, sizeof(member))


cdef int add_datum(Scope* scope, Buffer* members, Slice name, Datum* datum) except -1 nogil:
    cdef Value value = Value(between(NULL_TEXT, NULL_TEXT + 4), JSON_NULL)
    if datum.type != UNKNOWN:
        store(scope, datum, &value)
    return add_member(members, name, value)


cdef bint gather(Scope* scope, Datum* datum, char opener, Buffer* members) except -1 nogil:
    """Add the datum's members. Adds none, and is False, unless it is valid JSON that starts with `opener`."""
    cdef size_t before = members.size
    cdef Slice name = between(NULL, NULL)
    cdef JsonReader reader
    cdef ReadStatus status
    cdef Value value
    reader.arena, reader.scratch = scope.arena, scope.scratch
    cdef Slice text = datum.text
    if STRING <= datum.type < DOCUMENT:
        repair_text(scope, &text)
    if datum.type < STRING or not open_reader(&reader, text, opener):
        return False
    while True:
        status = read_next(&reader, &name, &value)
        if status != FOUND:
            break
        add_member(members, name, value)
    if status != FINISHED:
        members.size = before
    return status == FINISHED


cdef int order_of_text(Slice left, Slice right) noexcept nogil:
    cdef int order = memcmp(left.data, right.data, min(left.size, right.size))
    return order if order else (left.size > right.size) - (left.size < right.size)


cdef int by_position(const void* left, const void* right) noexcept nogil:
    cdef size_t a = (<const Member*>left).position, b = (<const Member*>right).position
    return (a > b) - (a < b)


cdef void sort_members(Buffer* members, Order order) noexcept nogil:
    if members.size:
        qsort(members.data, count_of(members), sizeof(Member), order)


cdef void drop_repeats(Buffer* members, Order order, bint keep_last) noexcept nogil:
    """Keep the first or the last of the members that are equal by `order`, in its place."""
    cdef Member* member = first_of(members)
    cdef size_t index, kept = 0
    sort_members(members, order)
    for index in range(count_of(members)):
        if not kept or order(&member[kept - 1], &member[index]):
            member[kept] = member[index]
            kept += 1
        elif (member[index].position > member[kept - 1].position) == keep_last:
            member[kept - 1] = member[index]
    members.size = kept * sizeof(Member)
    sort_members(members, by_position)


cdef int check_size(size_t size, size_t given) except -1 nogil:
    """Fail the event if a result has outgrown the `given` bytes that it is made from."""
    if size > max(MAX_GROWTH * given, <size_t>ALWAYS_ALLOWED):
        fail(b"flattening or joining would make a value over 32 times as large as its arguments")
    return 0


cdef int give_members(Scope* scope, const Member* first, size_t count, char opener, Datum* out) except -1 nogil:
    cdef size_t index
    scope.scratch.size = 0
    append_byte(scope.scratch, opener)
    for index in range(count):
        if index:
            append_byte(scope.scratch, c',')
        if opener == c'{':
            write_json_string(scope.scratch, first[index].name)
            append_byte(scope.scratch, c':')
        write_value(scope.scratch, first[index].value)
        if scope.scratch.size >= MAX_VALUE_SIZE:
            fail(b"a value would be larger than 128 MiB")
    append_byte(scope.scratch, c'}' if opener == c'{' else c']')
    return give_scratch(scope, out, DOCUMENT)
