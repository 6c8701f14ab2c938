"""The values of expressions: how they convert and compare."""

from libc.math cimport fabs, isfinite
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memcmp, memcpy, strpbrk

from logferry_native.core.digits cimport LONGEST_INTEGER, put_signed_before
from logferry_native.core.memory cimport append, between, contents, keep, take
from logferry_native.core.rows cimport BOOLEAN, BYTES, NESTED, NUMBER, TEXT
from logferry_native.core.text cimport is_digit


cdef extern from "<strings.h>" nogil:
    int strncasecmp(const char* a, const char* b, size_t size)

cdef extern from *:
    bint add_overflows "__builtin_add_overflow" (int64_t a, int64_t b, int64_t* result) nogil
    bint multiply_overflows "__builtin_mul_overflow" (int64_t a, int64_t b, int64_t* result) nogil

cdef enum:
    LONGEST_NUMBER = 400
    MAX_GROWTH = 32
    ALWAYS_ALLOWED = 4096

cdef double TWO_TO_63 = 9223372036854775808.0


class EventFailed(Exception):
    """An event has no safe result, and belongs in the dead letters."""


cdef int fail(const char* reason) except -1 nogil:
    with gil:
        raise EventFailed(reason.decode())


cdef inline const char* skip_digits(const char* at, const char* end) noexcept nogil:
    while at < end and is_digit(at[0]):
        at += 1
    return at


cdef bint read_number(Slice text, Datum* out) noexcept nogil:
    """Parse a decimal number with an optional sign, fraction and exponent. `out.text` is left unchanged."""
    cdef const char* end = text.data + text.size
    cdef const char* digits = text.data + <bint>(text.size > 0 and (text.data[0] == c'-' or text.data[0] == c'+'))
    cdef const char* at = digits
    cdef int64_t number = 0, sign = -1 if text.size > 0 and text.data[0] == c'-' else 1
    cdef bint fits = True
    cdef size_t digit_count
    cdef char[LONGEST_NUMBER + 1] copy
    cdef const char* safe_end = digits + min(end - digits, 18)  # So few digits cannot overflow.
    while at < safe_end and is_digit(at[0]):
        number = 10 * number + (at[0] - c'0')
        at += 1
    number *= sign
    while at < end and is_digit(at[0]):
        fits = fits and not multiply_overflows(number, 10, &number)
        fits = fits and not add_overflows(number, sign * (at[0] - c'0'), &number)
        at += 1
    digit_count = at - digits
    if at == end and digit_count and fits:
        out.type, out.integer, out.real = INTEGER, number, number
        return True
    if at < end and at[0] == c'.':
        at = skip_digits(at + 1, end)
        digit_count = at - digits - 1
    if at + 1 < end and (at[0] | 0x20) == c'e':
        digits = at + 1 + (at[1] == c'-' or at[1] == c'+')
        at = skip_digits(digits, end)
        if at == digits:
            return False
    if at < end or not digit_count or text.size > LONGEST_NUMBER:
        return False
    memcpy(copy, text.data, text.size)
    copy[text.size] = 0
    out.real = strtod(copy, NULL)
    if isfinite(out.real):
        out.type = REAL
    return isfinite(out.real)


cdef void load(Value value, Datum* out) noexcept nogil:
    out.text = value.text
    if value.kind == TEXT:
        out.type = STRING
    elif value.kind == NUMBER:
        if not read_number(value.text, out):
            out.type = DOCUMENT  # The number is too large for arithmetic, but it can still be copied.
    elif value.kind == BOOLEAN:
        out.type, out.integer = TRUTH, value.text.data[0] == c't'
    else:
        out.type = BINARY if value.kind == BYTES else DOCUMENT if value.kind == NESTED else UNKNOWN


cdef int spell(Scope* scope, Datum* datum) except -1 nogil:
    cdef char* text
    cdef int size = 0, digits
    if datum.type > REAL or datum.text.data:
        return 0
    text = take(scope.arena, 32)
    if datum.type == TRUTH:
        size = 4 if datum.integer else 5
        memcpy(text, <const char*>b"true" if datum.integer else <const char*>b"false", size)
    elif datum.type == INTEGER:
        datum.text = put_signed_before(text + <int>LONGEST_INTEGER, datum.integer)
        return 0
    else:
        for digits in range(15, 18):  # the fewest that give the number back
            size = snprintf(text, 32, b"%.*g", digits, datum.real)
            if strtod(text, NULL) == datum.real:
                break
        if not strpbrk(text, b".e"):
            memcpy(text + size, b".0", 2)
            size += 2
    datum.text = between(text, text + size)
    return 0


cdef int store(Scope* scope, Datum* datum, Value* value) except -1 nogil:
    """Convert the datum, which must not be null, to a field's value."""
    spell(scope, datum)
    value.text = datum.text
    if datum.type == DOCUMENT:
        value.kind = NESTED if datum.text.data[0] == c'{' or datum.text.data[0] == c'[' else NUMBER
    elif datum.type >= STRING:
        value.kind = TEXT if datum.type == STRING else BYTES
    else:
        value.kind = BOOLEAN if datum.type == TRUTH else NUMBER
    return 0


cdef int make_text(Scope* scope, Datum* datum) except -1 nogil:
    """Convert the datum, which must not be null, to text."""
    spell(scope, datum)
    datum.type = STRING
    return 0


# Each make_ function below converts in place. If it cannot, it returns False and leaves the datum unchanged.

cdef bint make_number(Datum* datum) noexcept nogil:
    if datum.type == STRING:
        if not read_number(datum.text, datum):
            return False
        datum.text.data = NULL  # Forget the spelling, which may not be valid JSON (such as +1).
    return datum.type == INTEGER or datum.type == REAL


cdef bint make_integer(Datum* datum) noexcept nogil:
    cdef Datum number = datum[0]
    if not make_number(&number):
        return False
    if number.type == REAL:
        if not fabs(number.real) < TWO_TO_63 or <double><int64_t>number.real != number.real:
            return False
        give_integer(&number, <int64_t>number.real)
    datum[0] = number
    return True


cdef bint make_truth(Datum* datum) noexcept nogil:
    if datum.type == STRING:
        if datum.text.size == 4 and strncasecmp(datum.text.data, b"true", 4) == 0:
            give_truth(datum, True)
        elif datum.text.size == 5 and strncasecmp(datum.text.data, b"false", 5) == 0:
            give_truth(datum, False)
    return datum.type == TRUTH


cdef inline int compare_bytes(Slice left, Slice right) noexcept nogil:
    cdef int order = memcmp(left.data, right.data, min(left.size, right.size))
    if order:
        return -1 if order < 0 else 1
    return (left.size > right.size) - (left.size < right.size)


cdef inline bint is_long_id(Slice text) noexcept nogil:
    cdef const char* end = text.data + text.size
    return text.size > 18 and text.data[0] != c'0' and skip_digits(text.data, end) == end


cdef int compare_numbers(Datum* left, Datum* right) noexcept nogil:
    cdef Datum a = left[0], b = right[0]
    if not make_number(&a) or not make_number(&b):
        return UNORDERED
    if a.type == INTEGER and b.type == INTEGER:
        return (a.integer > b.integer) - (a.integer < b.integer)
    # Integers past 64 bits, such as trace ids, differ in digits that a double lacks.
    if a.real == b.real and left.text.data and right.text.data and is_long_id(left.text) and is_long_id(right.text):
        if left.text.size == right.text.size:
            return compare_bytes(left.text, right.text)
        return -1 if left.text.size < right.text.size else 1
    return (a.real > b.real) - (a.real < b.real)


cdef int compare(Datum* left, Datum* right) noexcept nogil:
    """Return -1, 0 or 1, or UNORDERED if the two cannot be compared."""
    cdef Datum a, b
    if left.type >= STRING and right.type >= STRING:
        return compare_bytes(left.text, right.text)
    if left.type != TRUTH and right.type != TRUTH:
        return compare_numbers(left, right)
    a, b = left[0], right[0]
    return a.integer - b.integer if make_truth(&a) and make_truth(&b) else UNORDERED


cdef int give_real(Datum* out, double number) noexcept nogil:
    out.type, out.real, out.text.data = REAL if isfinite(number) else UNKNOWN, number, NULL
    return 0


cdef int give_whole(Datum* out, double number) noexcept nogil:
    """Give a whole number, as an integer if it fits in 64 bits."""
    return give_integer(out, <int64_t>number) if fabs(number) < TWO_TO_63 else give_real(out, number)


cdef int add_to_scratch(Scope* scope, Slice text) except -1 nogil:
    if scope.scratch.size + text.size > MAX_VALUE_SIZE:
        fail(b"a value would be larger than 128 MiB")
    return append(scope.scratch, text.data, text.size)


cdef int check_growth(const Scope* scope, size_t given) except -1 nogil:
    """Fail the event if the result in the scratch buffer has outgrown the `given` bytes that it is made from."""
    if scope.scratch.size > max(MAX_GROWTH * given, <size_t>ALWAYS_ALLOWED):
        fail(b"the replacements would make a value over 32 times as large as the text and the replacement")
    return 0


cdef int give_scratch(Scope* scope, Datum* out, Type type) except -1 nogil:
    out.type, out.text = type, contents(scope.scratch)
    return keep(scope.arena, &out.text)
