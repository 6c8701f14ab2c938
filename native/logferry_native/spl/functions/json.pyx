"""Functions of nested values, and of text that holds JSON."""

from libc.stdint cimport int64_t
from libc.string cimport memcmp

from logferry_native.core.memory cimport Slice
from logferry_native.core.rows cimport Value
from logferry_native.json.reader cimport (
    FINISHED, FOUND, JsonReader, ReadStatus, open_reader, read_document, read_next,
)
from logferry_native.json.writer cimport write_value
from logferry_native.spl.nodes cimport define
from logferry_native.values.datum cimport (
    DOCUMENT, INTEGER, STRING, Datum, Scope, give_integer, give_null, give_scratch, load, make_text, store,
)
from logferry_native.values.loose_json cimport repair_text


cdef bint start(Scope* scope, Datum* x, JsonReader* reader, char opener) noexcept nogil:
    reader.arena, reader.scratch = scope.arena, scope.scratch
    return x.type >= STRING and open_reader(reader, x.text, opener)


cdef bint repair(Scope* scope, Datum* x) except -1 nogil:
    """Whether text that was not valid JSON is worth one more reading."""
    if x.type == DOCUMENT or not repair_text(scope, &x.text):
        return False
    x.type = DOCUMENT
    return True


cdef int64_t count_members(Scope* scope, Datum* x, char opener) except -2 nogil:
    """Count the members. Returns -1 unless `x` is valid JSON that starts with `opener`."""
    cdef JsonReader reader
    cdef Slice name
    cdef Value value
    cdef ReadStatus status
    cdef int64_t count = 0
    if not start(scope, x, &reader, opener):
        return -1
    while True:
        status = read_next(&reader, &name, &value)
        if status != FOUND:
            if status == FINISHED:
                return count
            return count_members(scope, x, opener) if repair(scope, x) else -1
        count += 1


cdef int member(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    """An object's member by name, or an array's by index: from 0, or from -1 at its end."""
    cdef bint by_index = x[1].type == INTEGER
    cdef int64_t wanted = x[1].integer if by_index else 0, index = 0
    cdef JsonReader reader
    cdef Slice name
    cdef Value value
    cdef ReadStatus status
    give_null(out)
    make_text(scope, &x[1])
    if wanted < 0:
        wanted += max(count_members(scope, x, c'['), 0)
    if not start(scope, x, &reader, c'[' if by_index else c'{'):
        return 0
    while True:
        status = read_next(&reader, &name, &value)
        if status != FOUND:
            if status == FINISHED:
                return 0
            return member(scope, x, count, out) if repair(scope, x) else give_null(out)
        if index == wanted if by_index else (
            name.size == x[1].text.size and memcmp(name.data, x[1].text.data, name.size) == 0
        ):
            load(value, out)
        index += 1


cdef int json_parse(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef JsonReader reader
    cdef Value value
    if x.type < STRING or x.type == DOCUMENT:
        out[0] = x[0]
        return 0
    reader.arena, reader.scratch = scope.arena, scope.scratch
    if read_document(&reader, x.text, &value) != FINISHED:
        if not repair(scope, x) or read_document(&reader, x.text, &value) != FINISHED:
            return give_null(out)
    load(value, out)
    return 0


cdef int json_format(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Value value
    store(scope, x, &value)
    write_value(scope.scratch, value)
    return give_scratch(scope, out, STRING)


cdef int scalar(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    if x.type == DOCUMENT and (x.text.data[0] == c'{' or x.text.data[0] == c'['):
        return give_null(out)
    out[0] = x[0]
    return make_text(scope, out)


cdef int array_length(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef int64_t length = count_members(scope, x, c'[')
    return give_null(out) if length < 0 else give_integer(out, length)


MEMBER = define(member, "aa")
SCALAR = define(scalar, "a")
FUNCTIONS = {
    "json_array_length": define(array_length, "a"),
    "json_format": define(json_format, "a"),
    "json_parse": define(json_parse, "a"),
}
