"""Arithmetic and casts. A result that overflows or is undefined is null."""

from libc cimport math
from libc.stdint cimport INT64_MIN, int64_t

from logferry_native.spl.nodes cimport define
from logferry_native.values.datum cimport (
    INTEGER, REAL, STRING, TRUTH, Datum, Scope, give_integer, give_null, give_real, give_truth, give_whole,
    make_number, make_truth,
)


cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow" (int64_t a, int64_t b, int64_t* result)
    bint subtract_overflows "__builtin_sub_overflow" (int64_t a, int64_t b, int64_t* result)
    bint multiply_overflows "__builtin_mul_overflow" (int64_t a, int64_t b, int64_t* result)


cdef inline bint both_integers(const Datum* x) noexcept nogil:
    return x[0].type == INTEGER and x[1].type == INTEGER


cdef int add(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef int64_t result
    if not both_integers(x):
        return give_real(out, x[0].real + x[1].real)
    return give_null(out) if add_overflows(x[0].integer, x[1].integer, &result) else give_integer(out, result)


cdef int subtract(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef int64_t result
    if not both_integers(x):
        return give_real(out, x[0].real - x[1].real)
    return give_null(out) if subtract_overflows(x[0].integer, x[1].integer, &result) else give_integer(out, result)


cdef int multiply(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef int64_t result
    if not both_integers(x):
        return give_real(out, x[0].real * x[1].real)
    return give_null(out) if multiply_overflows(x[0].integer, x[1].integer, &result) else give_integer(out, result)


cdef int divide(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    if x[1].real == 0 or (both_integers(x) and x[0].integer == INT64_MIN and x[1].integer == -1):
        return give_null(out)
    return give_integer(out, x[0].integer // x[1].integer) if both_integers(x) else give_real(out, x[0].real / x[1].real)


cdef int remainder(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    if x[1].real == 0:
        return give_null(out)
    if both_integers(x):
        return give_integer(out, 0 if x[1].integer == -1 else x[0].integer % x[1].integer)
    return give_real(out, math.fmod(x[0].real, x[1].real))


cdef int absolute(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    if x.type == REAL:
        return give_real(out, math.fabs(x.real))
    return give_null(out) if x.integer == INT64_MIN else give_integer(out, max(x.integer, -x.integer))


cdef int floor(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_integer(out, x.integer) if x.type == INTEGER else give_whole(out, math.floor(x.real))


cdef int ceil(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_integer(out, x.integer) if x.type == INTEGER else give_whole(out, math.ceil(x.real))


cdef int round_half_away(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef double places = x[1].real if count > 1 else 0
    cdef double scale = math.pow(10, min(math.fabs(places), 300))
    if places >= 0 and x.type == INTEGER:
        return give_integer(out, x.integer)
    if places <= 0:
        return give_whole(out, math.round(x.real / scale) * scale)
    return give_real(out, math.round(x.real * scale) / scale if math.fabs(x.real * scale) < 1e17 else x.real)


cdef int power(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_real(out, math.pow(x[0].real, x[1].real))


cdef int square_root(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_real(out, math.sqrt(x.real))


cdef int negation(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_truth(out, not x.integer)


cdef int as_integer(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    """A number is rounded, but text must spell an integer."""
    if x.type == REAL:
        give_whole(out, math.round(x.real))
        return 0 if out.type == INTEGER else give_null(out)
    make_number(x)
    return give_integer(out, x.integer) if x.type == INTEGER or x.type == TRUTH else give_null(out)


cdef int as_real(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    if x.type == TRUTH:
        return give_real(out, x.integer)
    return give_real(out, x.real) if make_number(x) else give_null(out)


cdef int as_truth(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef bint is_text = x.type == STRING
    if make_truth(x):
        return give_truth(out, x.integer)
    if make_number(x) and (not is_text or x.real == 0 or x.real == 1):
        return give_truth(out, x.real != 0)
    return give_null(out)


cdef int as_given(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    out[0] = x[0]
    return 0


OPERATORS = {
    "+": define(add, "nn"),
    "-": define(subtract, "nn"),
    "*": define(multiply, "nn"),
    "/": define(divide, "nn"),
    "%": define(remainder, "nn"),
    "not": define(negation, "b"),
}
CASTS = {
    "bigint": define(as_integer, "a"),
    "double": define(as_real, "a"),
    "boolean": define(as_truth, "a"),
    "varchar": define(as_given, "t"),
}
FUNCTIONS = {
    "abs": define(absolute, "n"),
    "ceil": define(ceil, "n"),
    "floor": define(floor, "n"),
    "mod": OPERATORS["%"],
    "power": define(power, "nn"),
    "round": define(round_half_away, "ni?"),
    "sqrt": define(square_root, "n"),
    "tonumber": define(as_given, "n"),
}
