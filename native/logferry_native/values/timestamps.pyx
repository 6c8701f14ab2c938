"""Reading times by strptime's codes, and writing them as RFC 3339. Names are English."""

from libc.math cimport fabs, llround
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from logferry_native.core.memory cimport between
from logferry_native.core.text cimport is_digit
from logferry_native.values.datum cimport INTEGER, STRING, make_number

cdef const char** MONTHS = [
    b"January", b"February", b"March", b"April", b"May", b"June", b"July", b"August", b"September",
    b"October", b"November", b"December", NULL,
]
cdef const char** DAYS = [b"Monday", b"Tuesday", b"Wednesday", b"Thursday", b"Friday", b"Saturday", b"Sunday", NULL]
cdef const char** HALF_DAYS = [b"AM", b"PM", NULL]
cdef const char** UTC_NAMES = [b"UTC", b"GMT", b"Z", NULL]


# Each take_ function moves `rest` past what it has read.

cdef inline void advance(Slice* rest, size_t size) noexcept nogil:
    rest.data += size
    rest.size -= size


cdef inline bint take_byte(Slice* rest, char byte) noexcept nogil:
    cdef bint there = rest.size and rest.data[0] == byte
    if there:
        advance(rest, 1)
    return there


cdef inline bint is_blank(char byte) noexcept nogil:
    return byte == c' ' or c'\t' <= byte <= c'\r'


cdef inline void skip_blanks(Slice* rest) noexcept nogil:
    while rest.size and is_blank(rest.data[0]):
        advance(rest, 1)


cdef inline bint take_number(Slice* rest, int least_digits, int most_digits, int most, int* number) noexcept nogil:
    cdef int digits = 0, value = 0
    while digits < most_digits and <size_t>digits < rest.size and is_digit(rest.data[digits]):
        value = 10 * value + rest.data[digits] - c'0'
        digits += 1
    advance(rest, digits)
    number[0] = value
    return digits >= least_digits and value <= most


cdef int take_name(Slice* rest, const char** names) noexcept nogil:
    """The index of the name, which may be cut to three letters; or -1."""
    cdef int index = 0
    cdef const char* name
    cdef size_t size
    while names[index]:
        name, size = names[index], 0
        while name[size] and size < rest.size and (rest.data[size] | 0x20) == (name[size] | 0x20):
            size += 1
        if size >= 3 or not name[size]:
            advance(rest, 3 if name[size] else size)
            return index
        index += 1
    return -1


cdef bint take_fraction(Slice* rest, int* nanos) noexcept nogil:
    cdef const char* start = rest.data
    cdef int digits
    if not take_number(rest, 1, 9, 999_999_999, nanos):
        return False
    for digits in range(rest.data - start, 9):
        nanos[0] *= 10
    while rest.size and is_digit(rest.data[0]):
        advance(rest, 1)
    return True


cdef bint take_offset(Slice* rest, TimeParts* parts, int least_hour_digits=2) noexcept nogil:
    cdef int sign, hours, minutes = 0
    parts.has_offset = True
    sign = 1 if take_byte(rest, c'+') else -1 if take_byte(rest, c'-') else 0
    if not sign:
        return take_name(rest, UTC_NAMES) >= 0
    if not take_number(rest, least_hour_digits, 2, 23, &hours):
        return False
    if (take_byte(rest, c':') or (rest.size and is_digit(rest.data[0]))) and not take_number(rest, 2, 2, 59, &minutes):
        return False
    parts.offset = sign * (3600 * hours + 60 * minutes)
    return True


cdef bint take_zone_name(Slice* rest, TimeParts* parts, bint offset_follows) noexcept nogil:
    """Read an abbreviation, an offset (tzdata's name for many zones), or both, as in GMT+0200 or UTC+8."""
    cdef const char* start = rest.data
    cdef Slice name
    while rest.size and c'a' <= (rest.data[0] | 0x20) <= c'z':
        advance(rest, 1)
    name = between(start, rest.data)
    if not name.size:
        return take_offset(rest, parts)
    if take_name(&name, UTC_NAMES) < 0 or name.size:
        parts.zone_name = between(start, rest.data)
        return True
    parts.has_offset = True
    if not offset_follows and rest.size > 1 and rest.data[0] in b"+-" and is_digit(rest.data[1]):
        return take_offset(rest, parts, 1)
    return True


cdef bint take_epoch(Slice* rest, TimeParts* parts) noexcept nogil:
    cdef const char* start = rest.data
    while rest.size and is_digit(rest.data[0]) and rest.data - start < 12:
        parts.epoch = 10 * parts.epoch + rest.data[0] - c'0'
        advance(rest, 1)
    parts.has_epoch = True
    return rest.data > start


cdef inline bint take_code(Slice* rest, char code, TimeParts* r) noexcept nogil:
    cdef int index
    if code == c'd' or code == c'H' or code == c'I':
        take_byte(rest, c' ')  # as syslog pads its day
    if code == c'Y':
        r.has_year = True
        return take_number(rest, 4, 4, 9999, &r.year)
    if code == c'y':
        r.has_year = take_number(rest, 2, 2, 99, &r.year)
        r.year += 2000 if r.year < 69 else 1900
        return r.has_year
    if code == c'm':
        return take_number(rest, 1, 2, 12, &r.month)
    if code == c'b':
        r.month = take_name(rest, MONTHS) + 1
        return r.month > 0
    if code == c'd':
        return take_number(rest, 1, 2, 31, &r.day)
    if code == c'j':
        return take_number(rest, 1, 3, 366, &r.day_of_year) and r.day_of_year > 0
    if code == c'a':
        return take_name(rest, DAYS) >= 0
    if code == c'w':
        return take_number(rest, 1, 1, 7, &index)
    if code == c'H':
        return take_number(rest, 1, 2, 23, &r.hour)
    if code == c'I':
        r.is_twelve_hour = True
        return take_number(rest, 1, 2, 12, &r.hour) and r.hour > 0
    if code == c'p':
        index = take_name(rest, HALF_DAYS)
        r.is_afternoon = index == 1
        return index >= 0
    if code == c'M':
        return take_number(rest, 1, 2, 59, &r.minute)
    if code == c'S':
        return take_number(rest, 1, 2, 60, &r.second)
    if code == c'f':
        return take_fraction(rest, &r.nanos)
    if code == c'z':
        return take_offset(rest, r)
    if code == c's':
        return take_epoch(rest, r)
    return take_byte(rest, code)


cdef bint take_parts(Slice* rest, const char* format, TimeParts* parts) noexcept nogil:
    while format[0]:
        if format[0] == c'%' and format[1]:
            format += 1
            if format[0] == c'Z':
                if not take_zone_name(rest, parts, format[1] == c'%' and format[2] == c'z'):
                    return False
            elif not take_code(rest, format[0], parts):
                return False
        elif is_blank(format[0]):
            skip_blanks(rest)
        elif not take_byte(rest, format[0]):
            return False
        format += 1
    return True


cdef inline bint take_three(Slice* rest, char a, char b, char c, char separator, TimeParts* parts) noexcept nogil:
    """Like take_parts for a format such as %H:%M:%S, but the compiler resolves the codes."""
    return (
        take_code(rest, a, parts) and take_byte(rest, separator)
        and take_code(rest, b, parts) and take_byte(rest, separator)
        and take_code(rest, c, parts)
    )


cdef inline void reset_parts(TimeParts* parts) noexcept nogil:
    memset(parts, 0, sizeof(TimeParts))
    parts.month = parts.day = 1


cdef bint read_parts(Slice text, const char* format, TimeParts* parts) noexcept nogil:
    """Parse all of `text` by `format`, which may use only %Z and the codes that take_code knows."""
    reset_parts(parts)
    return take_parts(&text, format, parts) and not text.size


cdef int64_t days_before(int year, int month) noexcept nogil:
    """The days from the epoch to the first of `month`, which may be 13.

    Counting years from March puts leap days last.
    """
    cdef int64_t years = year - 1 if month <= 2 else year, months = month + 9 if month <= 2 else month - 3
    return 365 * years + years // 4 - years // 100 + years // 400 + (153 * months + 2) // 5 - 719468


cdef bint local_seconds(const TimeParts* r, int year, int64_t* seconds) noexcept nogil:
    """Convert to seconds since the epoch, as if the zone were UTC. False if `year` has no such day."""
    cdef int hour = r.hour % 12 + (12 if r.is_afternoon else 0) if r.is_twelve_hour else r.hour
    cdef int64_t day
    if year < 1 or r.month < 1 or r.day < 1:
        return False
    day = days_before(year, 1) + r.day_of_year - 1 if r.day_of_year else days_before(year, r.month) + r.day - 1
    seconds[0] = 86400 * day + 3600 * hour + 60 * r.minute + r.second
    return day < days_before(year, 13 if r.day_of_year else r.month + 1)


cdef bint from_number(const Datum* number, int per_second, Timestamp* timestamp) noexcept nogil:
    cdef int64_t micros
    if not fabs(number.real / per_second) < 1e12:
        return False
    if number.type == INTEGER:
        micros = number.integer * (1_000_000 // per_second)
    else:
        micros = llround(number.real * (1_000_000 // per_second))
    timestamp.seconds = micros // 1_000_000 - (micros % 1_000_000 < 0)
    timestamp.nanos = (micros - timestamp.seconds * 1_000_000) * 1000
    return in_range(timestamp.seconds)


cdef bint from_epoch(const Datum* number, Timestamp* timestamp) noexcept nogil:
    """Read seconds, milliseconds, microseconds or nanoseconds: the first unit that gives under 1e11 seconds.

    So every unit is right for the years 1974 to 5137.
    """
    cdef int64_t per_second = 1, whole, rest
    while per_second < 1_000_000_000 and fabs(number.real) >= 1e11 * per_second:
        per_second *= 1000
    if per_second < 1_000_000_000:
        return from_number(number, per_second, timestamp)
    if not fabs(number.real) < 9.2e18:
        return False
    whole = number.integer if number.type == INTEGER else llround(number.real)
    rest = whole % per_second
    timestamp.seconds, timestamp.nanos = whole // per_second - (rest < 0), rest + per_second * (rest < 0)
    return True


cdef bint read_timestamp(Datum* datum, Timestamp* timestamp) noexcept nogil:
    """Read RFC 3339 text (as UTC if it has no offset), or a number since the epoch, whose size gives its unit."""
    cdef Slice rest = datum.text
    cdef TimeParts parts
    if make_number(datum):
        return from_epoch(datum, timestamp)
    reset_parts(&parts)
    if datum.type != STRING or not take_three(&rest, c'Y', c'm', c'd', c'-', &parts):
        return False
    if take_byte(&rest, c'T') or take_byte(&rest, c't') or take_byte(&rest, c' '):
        if not take_three(&rest, c'H', c'M', c'S', c':', &parts):
            return False
        if (take_byte(&rest, c'.') or take_byte(&rest, c',')) and not take_fraction(&rest, &parts.nanos):
            return False
        if rest.size:
            skip_blanks(&rest)
            if not take_offset(&rest, &parts):
                return False
    if rest.size or not local_seconds(&parts, parts.year, &timestamp.seconds):
        return False
    timestamp.seconds -= parts.offset
    timestamp.nanos = parts.nanos
    return in_range(timestamp.seconds)


cdef inline void put_pair(char* to, uint32_t number) noexcept nogil:
    to[0], to[1] = c'0' + number // 10, c'0' + number % 10


cdef inline void put_triple(char* to, uint32_t number) noexcept nogil:
    to[0] = c'0' + number // 100
    put_pair(to + 1, number % 100)


cdef int put_timestamp(char* to, Timestamp timestamp) noexcept nogil:
    """Write RFC 3339 in UTC, with 3, 6 or 9 decimals. Returns the length, which is at most 30."""
    # This inverts days_before, so it counts from 1 March of the year 0. A century has 146097 quarter days on
    # average, and a year 1461.
    cdef uint64_t seconds = timestamp.seconds + 719468 * 86400LL
    cdef uint32_t second = seconds % 86400, nanos = timestamp.nanos, quarters = seconds // 86400 * 4 + 3
    cdef uint32_t in_century = quarters % 146097u | 3, day = in_century % 1461u // 4u
    cdef uint32_t months = (5u * day + 2u) // 153u
    cdef uint32_t year = quarters // 146097u * 100u + in_century // 1461u + (months >= 10)
    cdef int size = 23
    memcpy(to, b"0000-00-00T00:00:00.", 20)
    put_pair(to, year // 100u)
    put_pair(to + 2, year % 100u)
    put_pair(to + 5, months - 9u if months >= 10 else months + 3u)
    put_pair(to + 8, day - (153u * months + 2u) // 5u + 1u)
    put_pair(to + 11, second // 3600u)
    put_pair(to + 14, second // 60u % 60u)
    put_pair(to + 17, second % 60u)
    put_triple(to + 20, nanos // 1_000_000u)
    if nanos % 1_000_000u:
        put_triple(to + 23, nanos // 1000u % 1000u)
        put_triple(to + 26, nanos % 1000u)
        size = 29 if nanos % 1000u else 26
    to[size] = c'Z'
    return size + 1
