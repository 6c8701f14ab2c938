# What the functions of maps and lists share: each gathers members, and then gives a result made of them.

from logferry_native.core.memory cimport Buffer, Slice
from logferry_native.core.rows cimport Value
from logferry_native.spl.nodes cimport Function
from logferry_native.values.datum cimport DOCUMENT, Datum, Scope


cdef struct Member:  # of a map, or an element of a list
    Slice name
    Value value
    size_t position


# `members` is an array of Member, and starts empty.
ctypedef int (*Gather)(Scope* scope, Datum* arguments, int count, Buffer* members, Datum* out) except -1 nogil
ctypedef int (*Order)(const void* left, const void* right) noexcept nogil

cdef Function define_gather(Gather function, str takes)
cdef int add_member(Buffer* members, Slice name, Value value) except -1 nogil
cdef int add_datum(Scope* scope, Buffer* members, Slice name, Datum* datum) except -1 nogil
cdef bint gather(Scope* scope, Datum* datum, char opener, Buffer* members) except -1 nogil
cdef int order_of_text(Slice left, Slice right) noexcept nogil
cdef void sort_members(Buffer* members, Order order) noexcept nogil
cdef void drop_repeats(Buffer* members, Order order, bint keep_last) noexcept nogil
cdef int check_size(size_t size, size_t given) except -1 nogil
cdef int give_members(Scope* scope, const Member* first, size_t count, char opener, Datum* out) except -1 nogil


cdef inline Member* first_of(const Buffer* members) noexcept nogil:
    return <Member*>members.data


cdef inline size_t count_of(const Buffer* members) noexcept nogil:
    return members.size // sizeof(Member)


cdef inline bint is_nested(const Datum* datum, char opener) noexcept nogil:
    """Whether it is a map or a list, as `opener` says, rather than text that holds one."""
    return datum.type == DOCUMENT and datum.text.data[0] == opener


cdef inline int give_list(Scope* scope, const Buffer* members, Datum* out) except -1 nogil:
    return give_members(scope, first_of(members), count_of(members), c'[', out)
