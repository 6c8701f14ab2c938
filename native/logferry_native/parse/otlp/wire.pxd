# Reads protobuf's wire format through a checked cursor, and names the fields of OTLP's messages.

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t

from logferry_native.core.memory cimport Slice, between

cdef enum:
    MAX_NESTING = 100  # of arrays and maps in one value

cdef enum:  # Wire types.
    VARINT = 0
    FIXED64 = 1
    SIZED = 2
    FIXED32 = 5

cdef enum:  # Tags: a field's number times 8, plus its wire type.
    RESOURCE_LOGS = 1 * 8 + 2
    GROUP_HEAD = 1 * 8 + 2  # the resource of a ResourceLogs, or the scope of a ScopeLogs
    GROUP_MEMBERS = 2 * 8 + 2  # its scope_logs, or its log_records
    RESOURCE_ATTRIBUTES = 1 * 8 + 2
    SCOPE_NAME = 1 * 8 + 2
    SCOPE_VERSION = 2 * 8 + 2
    SCOPE_ATTRIBUTES = 3 * 8 + 2

    RECORD_TIME = 1 * 8 + 1
    RECORD_SEVERITY_NUMBER = 2 * 8
    RECORD_SEVERITY_TEXT = 3 * 8 + 2
    RECORD_BODY = 5 * 8 + 2
    RECORD_ATTRIBUTES = 6 * 8 + 2
    RECORD_FLAGS = 8 * 8 + 5
    RECORD_TRACE_ID = 9 * 8 + 2
    RECORD_SPAN_ID = 10 * 8 + 2
    RECORD_OBSERVED_TIME = 11 * 8 + 1
    RECORD_EVENT_NAME = 12 * 8 + 2

    PAIR_KEY = 1 * 8 + 2
    PAIR_VALUE = 2 * 8 + 2
    LIST_VALUES = 1 * 8 + 2  # of an ArrayValue or a KeyValueList

    STRING_VALUE = 1 * 8 + 2
    BOOL_VALUE = 2 * 8
    INT_VALUE = 3 * 8
    DIGITS_VALUE = 3 * 8 + 2  # Not in OTLP: from_json.pyx writes an integer of any size as its digits.
    DOUBLE_VALUE = 4 * 8 + 1
    ARRAY_VALUE = 5 * 8 + 2
    MAP_VALUE = 6 * 8 + 2
    BYTES_VALUE = 7 * 8 + 2


cdef struct Cursor:
    const char* at
    const char* end


cdef struct Item:  # one field of a message
    uint32_t tag
    uint64_t number
    Slice data  # if it is SIZED


cdef inline Cursor cursor_over(Slice message) noexcept:
    return Cursor(message.data, message.data + message.size)


cdef inline bint read_varint(Cursor* cursor, uint64_t* number) noexcept:
    cdef int shift = 0
    cdef uint8_t byte
    number[0] = 0
    while cursor.at < cursor.end and shift < 64:
        byte = cursor.at[0]
        cursor.at += 1
        number[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return True
        shift += 7
    return False


cdef inline bint read_fixed(Cursor* cursor, int width, uint64_t* number) noexcept:
    cdef int index
    if cursor.end - cursor.at < width:
        return False
    number[0] = 0
    for index in range(width):
        number[0] |= <uint64_t><uint8_t>cursor.at[index] << (8 * index)
    cursor.at += width
    return True


cdef inline bint read_item(Cursor* cursor, Item* item) except -1:
    """Read the next field. False at the message's end."""
    cdef uint64_t tag
    if cursor.at == cursor.end:
        return False
    if read_varint(cursor, &tag) and 8 <= tag <= UINT32_MAX:
        item.tag, item.data = tag, between(cursor.at, cursor.at)
        if tag & 7 == SIZED:
            if read_varint(cursor, &item.number) and item.number <= <uint64_t>(cursor.end - cursor.at):
                item.data = between(cursor.at, cursor.at + item.number)
                cursor.at += item.number
                return True
        elif tag & 7 == VARINT:
            if read_varint(cursor, &item.number):
                return True
        elif tag & 7 == FIXED64:
            if read_fixed(cursor, 8, &item.number):
                return True
        elif tag & 7 == FIXED32 and read_fixed(cursor, 4, &item.number):
            return True
    raise ValueError("the body is not an ExportLogsServiceRequest in protobuf")
