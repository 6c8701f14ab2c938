"""Time zones: their names, and their offsets from UTC."""

cimport cython
from libc.stdint cimport INT64_MAX
from libc.stdio cimport snprintf

import re
from datetime import datetime, timedelta, timezone

cdef object EPOCH = datetime(1970, 1, 1)


@cython.final
cdef class Zone:
    """Caches a time zone's UTC offsets by the minute, since asking Python needs the GIL."""

    def __cinit__(self, zone, bint from_local):
        self.zone, self.from_local = zone, from_local
        for index in range(CACHED_OFFSETS):
            self.known[index].minute = INT64_MAX

    cdef const Offset* at(self, int64_t seconds) except NULL nogil:
        cdef int64_t minute = seconds // 60 - (seconds % 60 < 0)
        cdef Offset* offset = &self.known[minute & (CACHED_OFFSETS - 1)]
        if offset.minute != minute:
            with gil:
                self.ask(offset, minute)
        return offset

    cdef int ask(self, Offset* offset, int64_t minute) except -1:
        # Stay clear of the years 1 and 9999, where datetime overflows.
        moment = EPOCH + timedelta(minutes=min(max(minute, -10**9), 4 * 10**9))
        if not self.from_local:
            moment = moment.replace(tzinfo=timezone.utc).astimezone(self.zone)
        else:
            moment = moment.replace(tzinfo=self.zone) if self.zone else moment.astimezone()
        name = (moment.tzname() or "").encode()
        snprintf(offset.name, sizeof(offset.name), b"%s", <const char*>name)
        offset.minute, offset.seconds = minute, int(moment.utcoffset().total_seconds())
        return 0


def zone_named(str name not None):
    """Return the time zone of this name, or None for the machine's local zone."""
    if name == "local":
        return None
    if re.fullmatch(r"UTC|Z|[-+]\d\d:?\d\d", name):
        return datetime.strptime(name.replace("UTC", "Z"), "%z").tzinfo
    import zoneinfo  # slow to import, and most configs name no zone

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f'no time zone "{name}"; write one like Europe/Paris (from tzdata), +02:00, UTC or local'
        ) from None
