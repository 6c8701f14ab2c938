"""Functions that build and read lists. Those named mv... are Splunk's, to which any other value is a list of one."""

from libc.stdint cimport int64_t

from logferry_native.core.memory cimport Buffer, between
from logferry_native.core.rows cimport JSON_NULL
from logferry_native.spl.functions.members cimport (
    Member, add_datum, check_size, count_of, define_gather, drop_repeats, first_of, gather, give_list,
    give_members, is_nested, order_of_text, sort_members,
)
from logferry_native.spl.nodes cimport Apply, Function
from logferry_native.values.datum cimport (
    INTEGER, REAL, STRING, UNKNOWN, UNORDERED, Datum, Scope, add_to_scratch, compare, give_integer, give_null,
    give_scratch, give_truth, load, make_number, make_text,
)

from logferry_native.spl.functions import text

cdef Apply text_contains = (<Function?>text.FUNCTIONS["contains"]).function
cdef Apply text_length = (<Function?>text.FUNCTIONS["length"]).function


cdef inline int rank(const Datum* datum) noexcept nogil:
    return 100 if datum.type == UNKNOWN else <int>INTEGER if datum.type == REAL else <int>datum.type


cdef int by_value(const void* left, const void* right) noexcept nogil:
    """Booleans, numbers, text, maps and lists, and then null. Unlike `compare`, it orders any two values."""
    cdef Datum a, b
    load((<const Member*>left).value, &a)
    load((<const Member*>right).value, &b)
    if rank(&a) != rank(&b):
        return rank(&a) - rank(&b)
    if rank(&a) == <int>INTEGER and a.real != b.real:
        return -1 if a.real < b.real else 1
    if a.type == INTEGER and b.type == INTEGER:
        return (a.integer > b.integer) - (a.integer < b.integer)
    return <int>a.type - <int>b.type if a.type != b.type else order_of_text(a.text, b.text)


cdef int by_text(const void* left, const void* right) noexcept nogil:
    return order_of_text((<const Member*>left).value.text, (<const Member*>right).value.text) or by_value(left, right)


cdef Datum as_number(const Datum* wanted) noexcept nogil:
    """What to compare a list's numbers with. Text is parsed here, once, since it may be long."""
    cdef Datum number = wanted[0]
    if number.type == STRING and not make_number(&number):
        give_null(&number)
    number.text = wanted.text
    return number


cdef bint equals(const Member* member, Datum* wanted, Datum* number) noexcept nogil:
    cdef Datum element
    load(member.value, &element)
    if element.type == INTEGER or element.type == REAL:
        return compare(&element, number) == 0
    return element.type != UNKNOWN and compare(&element, wanted) == 0


cdef size_t position_of(const Buffer* members, Datum* wanted) noexcept nogil:
    cdef Datum number = as_number(wanted)
    cdef size_t index
    for index in range(count_of(members)):
        if equals(&first_of(members)[index], wanted, &number):
            return index + 1
    return 0


cdef int gather_values(Scope* scope, Datum* x, Buffer* members) except -1 nogil:
    if x.type != UNKNOWN and not (is_nested(x, c'[') and gather(scope, x, c'[', members)):
        add_datum(scope, members, between(NULL, NULL), x)
    return 0


cdef int give_joined(Scope* scope, Datum* x, const Buffer* members, Datum* out) except -1 nogil:
    cdef bint started = False
    cdef size_t index
    scope.scratch.size = 0
    for index in range(count_of(members)):
        if first_of(members)[index].value.kind != JSON_NULL:
            if started:
                add_to_scratch(scope, x[1].text)
                check_size(scope.scratch.size, x.text.size + x[1].text.size)
            add_to_scratch(scope, first_of(members)[index].value.text)
            started = True
    return give_scratch(scope, out, STRING)


cdef int give_extreme(const Buffer* members, int sign, Datum* out) except -1 nogil:
    cdef const Member* best = first_of(members)
    cdef size_t index
    give_null(out)
    for index in range(count_of(members)):
        if first_of(members)[index].value.kind == JSON_NULL:
            return 0
        if sign * by_value(&first_of(members)[index], best) > 0:
            best = &first_of(members)[index]
    if members.size:
        load(best.value, out)
    return 0


cdef int contains(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    if is_nested(x, c'['):
        return json_array_contains(scope, x, count, members, out)
    make_text(scope, x)
    make_text(scope, &x[1])
    return text_contains(scope, x, count, out)


cdef int length(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    if not is_nested(x, c'['):
        return text_length(scope, x, count, out)
    return give_integer(out, count_of(members)) if gather(scope, x, c'[', members) else give_null(out)


cdef int json_array(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int index
    for index in range(count):
        add_datum(scope, members, between(NULL, NULL), &x[index])
    return give_list(scope, members, out)


cdef int json_array_contains(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_truth(out, position_of(members, &x[1]) > 0) if gather(scope, x, c'[', members) else give_null(out)


cdef int array_position(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_integer(out, position_of(members, &x[1])) if gather(scope, x, c'[', members) else give_null(out)


cdef int array_concat(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int index
    for index in range(count):
        if not gather(scope, &x[index], c'[', members):
            return give_null(out)
    return give_list(scope, members, out)


cdef int array_remove(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef Datum number = as_number(&x[1])
    cdef size_t index, kept = 0
    if not gather(scope, x, c'[', members):
        return give_null(out)
    for index in range(count_of(members)):
        if not equals(&first_of(members)[index], &x[1], &number):
            first_of(members)[kept] = first_of(members)[index]
            kept += 1
    return give_members(scope, first_of(members), kept, c'[', out)


cdef int array_distinct(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    if not gather(scope, x, c'[', members):
        return give_null(out)
    drop_repeats(members, by_value, False)
    return give_list(scope, members, out)


cdef int array_sort(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    if not gather(scope, x, c'[', members):
        return give_null(out)
    sort_members(members, by_value)
    return give_list(scope, members, out)


cdef int array_min(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_extreme(members, -1, out) if gather(scope, x, c'[', members) else give_null(out)


cdef int array_max(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_extreme(members, 1, out) if gather(scope, x, c'[', members) else give_null(out)


cdef int array_join(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    return give_joined(scope, x, members, out) if gather(scope, x, c'[', members) else give_null(out)


cdef int slice_of(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int64_t start = x[1].integer, size
    if not start or x[2].integer < 0 or not gather(scope, x, c'[', members):
        return give_null(out)
    size = count_of(members)
    start = start + size if start < 0 else start - 1
    if not 0 <= start < size:
        return give_members(scope, NULL, 0, c'[', out)
    return give_members(scope, first_of(members) + start, min(x[2].integer, size - start), c'[', out)


cdef int mvappend(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int index
    for index in range(count):
        gather_values(scope, &x[index], members)
    return give_list(scope, members, out) if members.size else give_null(out)


cdef int mvcount(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    gather_values(scope, x, members)
    return give_integer(out, count_of(members)) if members.size else give_null(out)


cdef int mvdedup(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    gather_values(scope, x, members)
    drop_repeats(members, by_value, False)
    return give_list(scope, members, out)


cdef int mvsort(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    gather_values(scope, x, members)
    sort_members(members, by_text)
    return give_list(scope, members, out)


cdef int mvjoin(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    gather_values(scope, x, members)
    return give_joined(scope, x, members, out)


cdef int mvindex(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef int64_t start = x[1].integer, end = x[count - 1].integer, size
    gather_values(scope, x, members)
    size = count_of(members)
    start, end = start + (size if start < 0 else 0), end + (size if end < 0 else 0)
    if not 0 <= start <= end < size:
        return give_null(out)
    if start < end:
        return give_members(scope, first_of(members) + start, end - start + 1, c'[', out)
    load(first_of(members)[start].value, out)
    return 0


cdef int any_equal(Scope* scope, Datum* x, int count, Buffer* members, Datum* out) except -1 nogil:
    cdef Datum other
    cdef int order
    if is_nested(x, c'[') == is_nested(&x[1], c'['):
        order = compare(x, &x[1])
        return give_null(out) if order == UNORDERED else give_truth(out, order == 0)
    if is_nested(&x[1], c'['):
        other = x[0]
        x[0] = x[1]
        x[1] = other
    return json_array_contains(scope, x, count, members, out)


ANY_EQUAL = define_gather(any_equal, "aa")
FUNCTIONS = {
    "array": define_gather(json_array, "z"),
    "array_concat": define_gather(array_concat, "a+"),
    "array_distinct": define_gather(array_distinct, "a"),
    "array_join": define_gather(array_join, "at"),
    "array_max": define_gather(array_max, "a"),
    "array_min": define_gather(array_min, "a"),
    "array_position": define_gather(array_position, "aa"),
    "array_remove": define_gather(array_remove, "aa"),
    "array_sort": define_gather(array_sort, "a"),
    "contains": define_gather(contains, "aa"),
    "json_array": define_gather(json_array, "z"),
    "json_array_contains": define_gather(json_array_contains, "aa"),
    "length": define_gather(length, "a"),
    "mvappend": define_gather(mvappend, "z"),
    "mvcount": define_gather(mvcount, "a"),
    "mvdedup": define_gather(mvdedup, "a"),
    "mvindex": define_gather(mvindex, "aii?"),
    "mvjoin": define_gather(mvjoin, "at"),
    "mvsort": define_gather(mvsort, "a"),
    "slice": define_gather(slice_of, "aii"),
}
