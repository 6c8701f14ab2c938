"""Reads the syslog header that a line has if a syslog daemon wrote it to a file."""


from logferry_native.core.rows cimport TEXT, as_value, set_field
from logferry_native.events.objects cimport key_for
from logferry_native.parse.clashes cimport rename_extracted
from logferry_native.parse.formats.base cimport Severity
from logferry_native.parse.syslog.header cimport HOST, MSGID, TIMESTAMP, Header, read_header, take_priority
from logferry_native.parse.syslog.words cimport (
    count_digits, count_letters, is_among, starts_with, take_spaces, take_text,
)

from logferry_native.parse.syslog.local_times import minute_near


cdef class Relayed(Format):
    ORIGIN_FIELDS = ("host",)
    TAKES_GIL = True

    def __cinit__(self, str timezone=None):
        self.times = TimeReader(lambda *parts: minute_near(self.now, self.zone, *parts), self.abbreviations)

    cdef int begin_batch(self) except -1:
        self.times.reset()
        for index, name in enumerate(("host", "app", "pid", "msgid")):
            self.header_keys[index] = key_for(&self.rows.keys, name)
        return 0

    cdef int take_header(self, Slice* rest) except -1 nogil:
        """Put the header's fields, if there is one. The format may then replace `timestamp` with its own."""
        cdef Header header
        cdef int priority, part
        self.header_time.size = 0
        # A header starts with a priority, a month or a year. Other lines are spared taking the GIL.
        if not (starts_with(rest[0], b"<") or count_letters(rest[0]) == 3 or count_digits(rest[0]) == 4):
            return 0
        with gil:
            priority = take_priority(rest)
            read_header(rest[0], self.times, &self.rows.arena, &header)
        if priority >= 0:
            self.put_severity(<Severity>(priority % 8))
        if not header.parts[<int>TIMESTAMP].size:
            return 0
        self.header_time = header.parts[<int>TIMESTAMP]
        set_field(self.rows, self.timestamp_key, as_value(self.header_time, TEXT))
        for part in range(<int>HOST, <int>MSGID + 1):
            # A host that is only a guess is still in the text.
            if header.parts[part].size and header.parts[part].data < header.rest.data:
                set_field(self.rows, self.header_keys[part - <int>HOST], as_value(header.parts[part], TEXT))
        rest[0] = header.rest
        if header.expects_structured_data:
            take_text(rest, b"- ")
        take_spaces(rest)
        return 0

    cdef bint put_attribute(self, Slice name, Value value) except -1 nogil:
        """Like put_pair, but the log's own `host` or `timestamp` never passes for the header's."""
        if is_among(name, b"host timestamp "):
            rename_extracted(&self.rows.arena, &name)
        return self.put_pair(name, value)
