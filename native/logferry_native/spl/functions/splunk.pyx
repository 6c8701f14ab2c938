"""The operators and functions whose answer in Splunk differs from SQL's."""

from libc.math cimport fabs, floor
from libc.stdint cimport int64_t

from logferry_native.core.memory cimport between
from logferry_native.core.text cimport is_continuation, make_utf8
from logferry_native.spl.nodes cimport define
from logferry_native.values.datum cimport (
    INTEGER, REAL, STRING, TRUTH, Datum, Scope, add_to_scratch, give_integer, give_null, give_real, give_scratch,
    give_text, make_number, make_text,
)
from logferry_native.values.wildcards cimport next_char


cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow" (int64_t a, int64_t b, int64_t* result)

cdef double TWO_TO_53 = 9007199254740992.0
cdef int64_t FAR = 1LL << 40  # past the end of any text, and safe to add


cdef inline int give_number(Datum* out, double number) noexcept nogil:
    """Splunk has one type of number, and writes a whole one without a fraction."""
    if fabs(number) < TWO_TO_53 and floor(number) == number:
        return give_integer(out, <int64_t>number)
    return give_real(out, number)


cdef int plus(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Datum a = x[0], b = x[1]
    cdef int64_t total
    if make_number(&a) and make_number(&b):
        if a.type == INTEGER and b.type == INTEGER and not add_overflows(a.integer, b.integer, &total):
            return give_integer(out, total)
        return give_real(out, a.real + b.real)
    if x[0].type != STRING or x[1].type != STRING:
        return give_null(out)
    add_to_scratch(scope, x[0].text)
    add_to_scratch(scope, x[1].text)
    return give_scratch(scope, out, STRING)


cdef int divide(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_number(out, x[0].real / x[1].real) if x[1].real else give_null(out)


cdef int plain_number(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_number(out, x.real) if x.type == REAL else give_integer(out, x.integer)


cdef int substr(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    """Splunk's indexes are SQLite's: the part is a window that may reach past either end of the text."""
    cdef int64_t first = max(-FAR, min(x[1].integer, FAR)), position = 1
    cdef int64_t size = max(-FAR, min(x[2].integer, FAR)) if count > 2 else 2 * FAR
    cdef size_t index
    make_utf8(scope.arena, &x.text)
    cdef const char* at = x.text.data
    cdef const char* end = at + x.text.size
    if first < 0:
        first += 1
        for index in range(x.text.size):
            first += not is_continuation(at[index])
    if size < 0:
        first, size = first + size, -size
    while at < end and position < first:
        at, position = next_char(at, end), position + 1
    cdef const char* start = at
    while at < end and position < first + size:
        at, position = next_char(at, end), position + 1
    return give_text(out, between(start, at))


cdef int tostring(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef const char* word
    if x.type != TRUTH:
        make_text(scope, x)
        return give_text(out, x.text)
    word = <const char*>b"True" if x.integer else <const char*>b"False"
    add_to_scratch(scope, between(word, word + (4 if x.integer else 5)))
    return give_scratch(scope, out, STRING)


PLUS = define(plus, "aa")
DIVIDE = define(divide, "nn")
PLAIN_NUMBER = define(plain_number, "n")
SUBSTR = define(substr, "tii?")
TOSTRING = define(tostring, "a")
