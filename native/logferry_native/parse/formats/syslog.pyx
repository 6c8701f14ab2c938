"""The files that syslog daemons write: `time host app[pid]: message`, with or without a priority, and RFC 5424."""

cimport cython

from logferry_native.core.memory cimport Slice, view
from logferry_native.core.rows cimport Value, true_value
from logferry_native.core.text cimport is_letter, starts_with_bom
from logferry_native.parse.formats.base cimport Format, Severity
from logferry_native.parse.syslog.header cimport APP, HOST, PART_COUNT, TIMESTAMP, Header, read_header, take_priority
from logferry_native.parse.syslog.structured_data cimport StructuredDataReader
from logferry_native.parse.syslog.times cimport TimeReader
from logferry_native.parse.syslog.words cimport (
    after, byte_at, first, first_word, is_host, is_nil, is_program, take_word,
)

from logferry_native.parse.syslog import parser
from logferry_native.parse.syslog.local_times import minute_near

cdef enum:
    MESSAGE, FACILITY, STRUCTURED_DATA, CLOCK_UNSYNCED
    FIRST_PART  # The header's parts follow, in their order.

cdef list FACILITY_NAMES = [name.encode() for name in parser.FACILITIES]


cdef inline void take_host_and_app(Header* header) noexcept:
    """A sender may leave out its host, so `Ubuntu sudo: text` could be a sentence. A daemon's file always has one."""
    cdef Slice rest = header.rest, host = take_word(&rest), tag = take_word(&rest)
    if is_host(host) and tag.size > 1 and tag.data[tag.size - 1] == c':' and is_program(tag):
        header.parts[<int>HOST], header.parts[<int>APP], header.rest = host, first(tag, tag.size - 1), rest


@cython.final
cdef class Syslog(Format):
    FIELDS = (
        "message", "facility", "structured_data", "clock_unsynced",
        "timestamp", "host", "app", "pid", "msgid", "counter", "sequence", "uptime", "location",
    )
    ORIGIN_FIELDS = ("host",)
    TAKES_GIL = True

    cdef TimeReader times
    cdef StructuredDataReader structured_data

    def __cinit__(self, str timezone=None):
        self.needs_gil = True
        self.times = TimeReader(lambda *parts: minute_near(self.now, self.zone, *parts), self.abbreviations)

    cdef int begin_batch(self) except -1:
        self.times.reset()
        self.structured_data = StructuredDataReader()
        return 0

    cdef bint read(self, Slice line) except -1 nogil:
        with gil:
            return self.read_with_gil(line)

    cdef bint read_with_gil(self, Slice line) except -1:
        cdef int priority = take_priority(&line), part
        cdef Header header
        read_header(line, self.times, &self.rows.arena, &header)
        if priority >= 0:
            self.put_copy(FACILITY, view(FACILITY_NAMES[priority >> 3]))
            self.put_severity(<Severity>(priority & 7))
        elif not header.parts[<int>TIMESTAMP].size:
            return False
        elif not header.parts[<int>APP].size and not header.is_5424:
            # Daemons write the time as `Mar  4` or RFC 3339. Any other time is more likely an application's.
            if not (is_letter(byte_at(line, 0)) or byte_at(line, 10) == c'T'):
                return False
            take_host_and_app(&header)
        if header.parts[<int>HOST].data >= header.rest.data:  # A guess must not replace the event's host.
            header.parts[<int>HOST].size = 0
        for part in range(<int>PART_COUNT):
            self.put(FIRST_PART + part, header.parts[part])
        if header.is_clock_unsynced:
            self.put_value(CLOCK_UNSYNCED, true_value())
        if header.expects_structured_data:
            self.take_structured_data(&header.rest)
        if header.is_5424 and starts_with_bom(header.rest.data, header.rest.data + header.rest.size):
            header.rest = after(header.rest, 3)
        self.put_text(MESSAGE, header.rest)
        return True

    cdef int take_structured_data(self, Slice* rest) except -1:
        cdef Value nested
        if is_nil(first_word(rest[0])):
            take_word(rest)
        elif self.structured_data.take(rest, &self.rows.arena, &nested):
            self.put_value(STRUCTURED_DATA, nested)
        return 0
