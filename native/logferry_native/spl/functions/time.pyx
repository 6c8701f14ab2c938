"""Functions of time. A time is RFC 3339 text, or a number since the epoch."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from logferry_native.core.memory cimport Slice, append_byte, between, is_same, reserve, take
from logferry_native.spl.nodes cimport Call, define
from logferry_native.values.abbreviations cimport Abbreviations
from logferry_native.values.datum cimport (
    STRING, UNORDERED, Datum, Scope, compare, give_integer, give_null, give_real, give_scratch, give_text,
    make_number,
)
from logferry_native.values.timestamps cimport (
    TimeParts, Timestamp, from_number, in_range, local_seconds, put_timestamp, read_parts, read_timestamp,
)
from logferry_native.values.zones cimport Offset, Zone


cdef extern from "<time.h>" nogil:
    ctypedef long time_t
    struct tm:
        long tm_gmtoff
        const char* tm_zone
    tm* gmtime_r(const time_t* seconds, tm* parts)
    size_t strftime(char* to, size_t size, const char* format, const tm* parts)

cdef enum:
    DAY = 86400
    LONGEST_REMEMBERED = 48


cdef int give_timestamp(Scope* scope, Datum* out, Timestamp timestamp) except -1 nogil:
    cdef char* to = take(scope.arena, 32)
    return give_text(out, between(to, to + put_timestamp(to, timestamp)))


@cython.final
cdef class ParseTime(Call):
    cdef bytes format_bytes
    cdef const char* format
    cdef Zone zone
    cdef Abbreviations names
    cdef public size_t misses
    # The last time that parsed, since a busy log has many lines to a second.
    cdef char[LONGEST_REMEMBERED] last_text
    cdef char[32] last_result
    cdef size_t last_size, last_result_size
    cdef int64_t last_read_at  # It decides a missing year.

    def __cinit__(self, text, str format not None, zone):
        self.prepare([text], "t")
        self.format_bytes = format.encode()
        self.format = self.format_bytes
        self.zone, self.names = Zone(zone, True), Abbreviations(zone)

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef TimeParts parts
        cdef Timestamp timestamp
        cdef int64_t read_at = scope.row.meta.stream.read_at
        cdef char* to
        if self.last_size and read_at == self.last_read_at and is_same(
            x.text, between(self.last_text, &self.last_text[0] + self.last_size)
        ):
            to = <char*>memcpy(take(scope.arena, 32), self.last_result, 32)
            return give_text(out, between(to, to + self.last_result_size))
        if read_parts(x.text, self.format, &parts):
            timestamp.seconds, timestamp.nanos = parts.epoch, parts.nanos
            if (
                parts.has_epoch or self.resolve_seconds(&parts, read_at, &timestamp.seconds)
            ) and in_range(timestamp.seconds):
                give_timestamp(scope, out, timestamp)
                if x.text.size <= LONGEST_REMEMBERED:
                    memcpy(self.last_text, x.text.data, x.text.size)
                    memcpy(self.last_result, out.text.data, 32)
                    self.last_size, self.last_result_size, self.last_read_at = x.text.size, out.text.size, read_at
                return 0
        self.misses += 1
        return give_null(out)

    cdef bint find_offset(self, const TimeParts* parts, int64_t local, int* seconds) except -1 nogil:
        """An abbreviation means what it does in the zone at about that time, or else what it usually does."""
        cdef Slice name = parts.zone_name
        if parts.has_offset or not name.size:
            seconds[0] = parts.offset if parts.has_offset else self.zone.at(local).seconds
            return True
        return self.names.find(name, local, seconds)

    cdef bint resolve_seconds(self, const TimeParts* parts, int64_t read_at, int64_t* seconds) except -1 nogil:
        """Convert to seconds since the epoch.

        A missing year is the latest that puts the time at most a day after the event was read.
        """
        cdef int64_t latest = read_at // 1_000_000_000 + DAY
        cdef int year = 1971 + latest // 31_556_952, offset, tries = 10  # enough to reach a leap year
        if parts.has_year:
            year, tries, latest = parts.year, 1, INT64_MAX
        while tries:
            if local_seconds(parts, year, seconds) and seconds[0] - DAY <= latest:
                if not self.find_offset(parts, seconds[0], &offset):
                    return False
                seconds[0] -= offset
                if seconds[0] <= latest:
                    return True
            year, tries = year - 1, tries - 1
        return False


@cython.final
cdef class CastTime(Call):
    cdef public size_t misses

    def __cinit__(self, value):
        self.prepare([value], "a")

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        as_timestamp(scope, x, 1, out)
        self.misses += out.type != STRING
        return 0


@cython.final
cdef class FormatTime(Call):
    cdef bytes format_bytes
    cdef const char* format
    cdef Zone zone

    def __cinit__(self, time, str format not None, zone):
        self.prepare([time], "a")
        self.format_bytes = format.encode()
        self.format = self.format_bytes
        self.zone = Zone(zone, False)

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef const char* at = self.format
        cdef const Offset* offset
        cdef Timestamp timestamp
        cdef time_t local
        cdef tm parts
        cdef char[3] code
        if not read_timestamp(x, &timestamp):
            return give_null(out)
        offset = self.zone.at(timestamp.seconds)
        local = timestamp.seconds + offset.seconds
        gmtime_r(&local, &parts)
        parts.tm_gmtoff, parts.tm_zone = offset.seconds, <char*>offset.name
        while at[0]:
            if at[0] != c'%' or not at[1]:
                append_byte(scope.scratch, at[0])
                at += 1
                continue
            code[0], code[1], code[2] = c'%', at[1], 0
            scope.scratch.size += put_code(reserve(scope.scratch, 64), code, &parts, timestamp)
            at += 2
        return give_scratch(scope, out, STRING)


cdef size_t put_code(char* to, const char* code, const tm* parts, Timestamp timestamp) noexcept nogil:
    if code[1] == c'f':
        return snprintf(to, 64, b"%06d", timestamp.nanos // 1000)
    if code[1] == c'L':
        return snprintf(to, 64, b"%03d", timestamp.nanos // 1_000_000)
    if code[1] == c's':
        return snprintf(to, 64, b"%lld", <long long>timestamp.seconds)
    return strftime(to, 64, code, parts)


cdef int time(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_integer(out, scope.now // 1_000_000)


cdef int as_timestamp(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Timestamp timestamp
    return give_timestamp(scope, out, timestamp) if read_timestamp(x, &timestamp) else give_null(out)


cdef int from_unixtime(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Timestamp timestamp
    return give_timestamp(scope, out, timestamp) if from_number(x, 1, &timestamp) else give_null(out)


cdef int to_unixtime(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Timestamp timestamp
    if not read_timestamp(x, &timestamp):
        return give_null(out)
    return give_real(out, timestamp.seconds + timestamp.nanos / 1e9) if timestamp.nanos else give_integer(out, timestamp.seconds)


cdef int to_millis(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Timestamp timestamp
    if not read_timestamp(x, &timestamp):
        return give_null(out)
    return give_integer(out, 1000 * timestamp.seconds + timestamp.nanos // 1_000_000)


cdef int time_order(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Datum left = x[0], right = x[1]
    cdef Timestamp a, b
    cdef int order
    if (make_number(&left) or make_number(&right)) and read_timestamp(&left, &a) and read_timestamp(&right, &b):
        if a.seconds != b.seconds:
            return give_integer(out, -1 if a.seconds < b.seconds else 1)
        return give_integer(out, (a.nanos > b.nanos) - (a.nanos < b.nanos))
    order = compare(x, &x[1])
    return give_null(out) if order == UNORDERED else give_integer(out, order)


AS_TIMESTAMP = define(as_timestamp, "a")
TIME_ORDER = define(time_order, "aa")
FUNCTIONS = {
    "from_unixtime": define(from_unixtime, "n"),
    "time": define(time, ""),
    "to_millis": define(to_millis, "a"),
    "to_unixtime": define(to_unixtime, "a"),
}
