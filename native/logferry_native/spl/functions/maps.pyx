"""Functions that build and read maps, and those that take a map or a list."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from logferry_native.core.memory cimport Buffer, Slice, between, take
from logferry_native.core.rows cimport JSON_NULL, NESTED, TEXT, Value, as_value
from logferry_native.core.text cimport make_utf8
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.spl.functions.members cimport (
    Member, add_datum, add_member, check_size, count_of, define_gather, drop_repeats, first_of, gather,
    give_list, give_members, order_of_text,
)
from logferry_native.values.datum cimport (
    UNKNOWN, Datum, Scope, give_integer, give_null, give_truth, load, make_integer, make_text,
)


cdef struct Flattening:
    Buffer* members
    Slice separator
    size_t given  # the size of the arguments
    size_t name_sizes


cdef int by_name(const void* left, const void* right) noexcept nogil:
    return order_of_text((<const Member*>left).name, (<const Member*>right).name)


cdef int give_map(Scope* scope, Buffer* members, Datum* out) except -1 nogil:
    drop_repeats(members, by_name, True)
    return give_members(scope, first_of(members), count_of(members), c'{', out)


cdef bint gather_map(Scope* scope, Datum* x, Buffer* members) except -1 nogil:
    if not gather(scope, x, c'{', members):
        return False
    drop_repeats(members, by_name, True)
    return True


cdef int json_object(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int index
    for index in range(0, count, 2):
        if x[index].type == UNKNOWN:
            return give_null(out)
        make_text(scope, &x[index])
        make_utf8(scope.arena, &x[index].text)
        add_datum(scope, members, x[index].text, &x[index + 1])
    return give_map(scope, members, out)


cdef int map_of_lists(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef size_t size, index
    cdef Member* member
    if not gather(scope, x, c'[', members):
        return give_null(out)
    size = count_of(members)
    if not gather(scope, &x[1], c'[', members) or count_of(members) != 2 * size:
        return give_null(out)
    member = first_of(members)
    for index in range(size):
        if member[index].value.kind == JSON_NULL:
            return give_null(out)
        member[index].name, member[index].value = member[index].value.text, member[size + index].value
    members.size = size * sizeof(Member)
    return give_map(scope, members, out)


cdef int map_concat(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int index
    for index in range(count):
        if not gather(scope, &x[index], c'{', members):
            return give_null(out)
    return give_map(scope, members, out)


cdef int map_keys(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef size_t index
    if not gather_map(scope, x, members):
        return give_null(out)
    for index in range(count_of(members)):
        first_of(members)[index].value = as_value(first_of(members)[index].name, TEXT)
    return give_list(scope, members, out)


cdef int map_values(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_list(scope, members, out) if gather_map(scope, x, members) else give_null(out)


cdef int cardinality(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    if gather(scope, x, c'[', members) or gather_map(scope, x, members):
        return give_integer(out, count_of(members))
    return give_null(out)


cdef int has_members(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_truth(out, (gather(scope, x, c'[', members) or gather(scope, x, c'{', members)) and members.size)


cdef int element_at(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int64_t index, size
    give_null(out)
    if gather(scope, x, c'{', members):
        make_text(scope, &x[1])
        for index in range(<int64_t>count_of(members)):
            if not order_of_text(first_of(members)[index].name, x[1].text):
                load(first_of(members)[index].value, out)
    elif gather(scope, x, c'[', members) and make_integer(&x[1]):
        size = count_of(members)
        index = x[1].integer + size if x[1].integer < 0 else x[1].integer - 1
        if 0 <= index < size:
            load(first_of(members)[index].value, out)
    return 0


cdef int add_leaves(Scope* scope, Flattening* job, Slice name, Value value) except -1 nogil:
    """Add a value, or else the members of a map under longer names. The reader bounds the depth."""
    cdef JsonReader reader
    cdef Slice inner
    cdef size_t size
    cdef char* joined
    reader.arena, reader.scratch = scope.arena, scope.scratch
    if value.kind != NESTED or value.text.size == 2 or not open_reader(&reader, value.text, c'{'):
        return add_member(job.members, name, value)
    while read_next(&reader, &inner, &value) == FOUND:
        size = name.size + job.separator.size + inner.size
        job.name_sizes += size
        check_size(job.name_sizes, job.given)
        joined = take(scope.arena, size)
        memcpy(joined, name.data, name.size)
        memcpy(joined + name.size, job.separator.data, job.separator.size)
        memcpy(joined + size - inner.size, inner.data, inner.size)
        add_leaves(scope, job, between(joined, joined + size), value)
    return 0


cdef int flatten(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    """A map's leaves under joined names, or the elements of a list's lists."""
    cdef const char* dot = b"."
    cdef Flattening job = Flattening(members, x[1].text if count > 1 else between(dot, dot + 1), 0, 0)
    cdef bint is_map = gather_map(scope, x, members)
    cdef size_t index, size
    cdef Member member
    cdef Datum inner
    if not is_map and not gather(scope, x, c'[', members):
        return give_null(out)
    size, job.given = count_of(members), x.text.size + job.separator.size
    for index in range(size):  # The results are added after the members, and then take their place.
        member = first_of(members)[index]
        load(member.value, &inner)
        if is_map:
            add_leaves(scope, &job, member.name, member.value)
        elif member.value.kind != NESTED or not gather(scope, &inner, c'[', members):
            add_member(members, member.name, member.value)
    for index in range(size, count_of(members)):
        first_of(members)[index - size] = first_of(members)[index]
    members.size -= size * sizeof(Member)
    return give_map(scope, members, out) if is_map else give_list(scope, members, out)


HAS_MEMBERS = define_gather(has_members, "a")
FUNCTIONS = {
    "cardinality": define_gather(cardinality, "a"),
    "element_at": define_gather(element_at, "aa"),
    "flatten": define_gather(flatten, "at?"),
    "json_keys": define_gather(map_keys, "a"),
    "json_object": define_gather(json_object, "zz"),
    "map": define_gather(map_of_lists, "aa"),
    "map_concat": define_gather(map_concat, "a+"),
    "map_keys": define_gather(map_keys, "a"),
    "map_values": define_gather(map_values, "a"),
}
