# The typed value that an expression works on (Datum), and the scope in which it is evaluated.

from libc.stdint cimport int64_t

from logferry_native.core.memory cimport Arena, Buffer, Slice
from logferry_native.core.rows cimport Row, Value

cdef enum Type:
    UNKNOWN  # SQL's null
    TRUTH
    INTEGER
    REAL
    STRING
    BINARY
    DOCUMENT

cdef enum:
    MAX_VALUE_SIZE = 128 << 20
    UNORDERED = 2


cdef struct Datum:
    Type type
    int64_t integer  # Also holds a boolean, as 0 or 1.
    double real  # also set for an integer
    Slice text  # Padded. For a number or a boolean, its spelling in the event, or NULL if it was computed.


cdef struct Scope:  # what an expression is evaluated in
    Row row
    Arena* arena
    Buffer* scratch  # Any function may use it, so its contents do not survive a call.
    int64_t now  # nanoseconds since the epoch
    bint gave_up  # a regex that only extracts has hit its limit


cdef int fail(const char* reason) except -1 nogil
cdef void load(Value value, Datum* out) noexcept nogil
cdef int store(Scope* scope, Datum* datum, Value* value) except -1 nogil
cdef int make_text(Scope* scope, Datum* datum) except -1 nogil
cdef bint make_number(Datum* datum) noexcept nogil
cdef bint make_integer(Datum* datum) noexcept nogil
cdef bint make_truth(Datum* datum) noexcept nogil
cdef int compare(Datum* left, Datum* right) noexcept nogil
cdef int give_real(Datum* out, double number) noexcept nogil
cdef int give_whole(Datum* out, double number) noexcept nogil
cdef int give_scratch(Scope* scope, Datum* out, Type type) except -1 nogil
cdef int add_to_scratch(Scope* scope, Slice text) except -1 nogil
cdef int check_growth(const Scope* scope, size_t given) except -1 nogil


# Each give_ function sets the result and returns 0, so that a caller can end with `return give_...`.

cdef inline int give_null(Datum* out) noexcept nogil:
    out.type = UNKNOWN
    return 0


cdef inline int give_truth(Datum* out, bint truth) noexcept nogil:
    out.type, out.integer, out.text.data = TRUTH, truth != 0, NULL
    return 0


cdef inline int give_integer(Datum* out, int64_t number) noexcept nogil:
    out.type, out.integer, out.real, out.text.data = INTEGER, number, number, NULL
    return 0


cdef inline int give_text(Datum* out, Slice text) noexcept nogil:
    out.type, out.text = STRING, text
    return 0
