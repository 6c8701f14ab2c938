"""Converts fields to Python objects and back, for plugins that read or make events in Python."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport UINT32_MAX, int64_t
from libc.string cimport memcpy

from logferry_native.core.digits cimport LONGEST_INTEGER, put_signed_before
from logferry_native.core.keys cimport add_key
from logferry_native.core.memory cimport (
    Buffer, Scratch, append_byte, between, contents, keep, take, to_bytes, view,
)
from logferry_native.core.rows cimport (
    BOOLEAN, BYTES, JSON_NULL, NESTED, NUMBER, TEXT, Stream, as_value, set_field, true_value,
)
from logferry_native.core.text cimport is_digit
from logferry_native.json.reader cimport MAX_DEPTH
from logferry_native.json.writer cimport write_value

import json
import math
import os
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from uuid import UUID

from logferry_native.events.origin import Origin

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_1BYTE_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)

cdef extern from *:
    """
    static const char lf_false[72] = "false", lf_null[72] = "null"; /* padded */
    """
    const char* FALSE_TEXT "lf_false"
    const char* NULL_TEXT "lf_null"

cdef enum:
    SAFE_DIGITS = 18  # An int64_t holds any number of so many digits.

cdef tuple TEXT_TYPES = (UUID, IPv4Address, IPv6Address, IPv4Network, IPv6Network, PurePath)


class SpelledNumber(float):
    """A number that Python would spell otherwise, such as 1.10. It is written as it was read."""

    __slots__ = ("spelling",)


cdef object spelled(str spelling):
    number = SpelledNumber(spelling)
    number.spelling = spelling
    return number


def _read_integer(str spelling):
    # Python refuses very long integers, and has no integer -0.
    return spelled(spelling) if len(spelling) > 4000 or spelling == "-0" else int(spelling)


def _read_float(str spelling):
    number = float(spelling)
    return number if repr(number) == spelling else spelled(spelling)


cdef object read_json = json.JSONDecoder(parse_int=_read_integer, parse_float=_read_float).raw_decode


cdef str to_str(Slice text):
    return PyUnicode_DecodeUTF8(text.data, text.size, "replace")


cdef bint read_small_integer(Slice text, int64_t* number) noexcept:
    """Read a JSON number, if it is a short integer other than -0."""
    cdef size_t index, start = text.data[0] == c'-'
    cdef int64_t size = 0
    if text.size - start > SAFE_DIGITS:
        return False
    for index in range(start, text.size):
        if not is_digit(text.data[index]):
            return False
        size = 10 * size + (text.data[index] - c'0')
    number[0] = -size if start else size
    return size != 0 or not start


cdef object to_python(Value value):
    cdef int64_t number
    if value.kind == BYTES:
        return to_bytes(value.text)
    if value.kind == JSON_NULL:
        return None
    if value.kind == BOOLEAN:
        return value.text.data[0] == c't'
    if value.kind == NUMBER and read_small_integer(value.text, &number):
        return number
    text = to_str(value.text)
    if value.kind == TEXT:
        return text
    if value.kind == NUMBER:
        return _read_float(text) if "." in text or "e" in text or "E" in text else _read_integer(text)
    return read_json(text.lstrip())[0]


cdef int keep_str(Arena* arena, object text, Slice* part) except -1:
    cdef Py_ssize_t size
    if PyUnicode_IS_COMPACT_ASCII(text):
        part.data, part.size = <const char*>PyUnicode_1BYTE_DATA(text), PyUnicode_GET_LENGTH(text)
        return keep(arena, part)
    try:
        part.data = PyUnicode_AsUTF8AndSize(text, &size)
        part.size = size
    except UnicodeEncodeError:  # lone surrogates, as in a path that is not UTF-8
        repaired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        part[0] = view(repaired)
    return keep(arena, part)


cdef inline bint is_builtin_value(object item) noexcept:
    kind = type(item)
    return kind is str or kind is int or kind is float or kind is bool or kind is list or item is None


cdef int write_python(Arena* arena, Buffer* out, object item, int depth) except -1:
    cdef Value value
    # Asking an abstract class is slow, so the usual types are ruled out first.
    cdef bint is_map = type(item) is dict or not is_builtin_value(item) and isinstance(item, Mapping)
    if not is_map and not isinstance(item, (list, tuple)):
        from_python(arena, item, &value)
        return write_value(out, value)
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    append_byte(out, c'{' if is_map else c'[')
    for index, member in enumerate(item):
        if index:
            append_byte(out, c',')
        if is_map:
            write_python(arena, out, checked_name(member), depth)
            append_byte(out, c':')
            member = item[member]
        write_python(arena, out, member, depth + 1)
    return append_byte(out, c'}' if is_map else c']')


cdef int from_python(Arena* arena, object item, Value* value) except -1:
    cdef Scratch scratch
    if isinstance(item, str):
        value.kind = TEXT
        keep_str(arena, item, &value.text)
    elif isinstance(item, (bytes, bytearray)):
        data = bytes(item)
        value.kind, value.text = BYTES, view(data)
        keep(arena, &value.text)
    elif item is None:
        value[0] = as_value(between(NULL_TEXT, NULL_TEXT + 4), JSON_NULL)
    elif item is True:
        value[0] = true_value()
    elif item is False:
        value[0] = as_value(between(FALSE_TEXT, FALSE_TEXT + 5), BOOLEAN)
    elif isinstance(item, (int, float)):
        value.kind = NUMBER
        if type(item) is not int or not keep_small_integer(arena, item, &value.text):
            keep_str(arena, spell(item), &value.text)
    elif isinstance(item, (list, tuple, dict, Mapping)):
        scratch = Scratch()
        write_python(arena, &scratch.buffer, item, 1)
        value.kind, value.text = NESTED, contents(&scratch.buffer)
        keep(arena, &value.text)
    else:
        return from_python(arena, to_json_type(item), value)
    if value.text.size > UINT32_MAX:
        raise ValueError("a value is larger than 4 GiB")
    return 0


def naming_field(name, error):
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"field {name!r}: {error}")


cdef object to_json_type(object item):
    """The nearest value of a type that JSON has."""
    if isinstance(item, (date, time)):
        return item.isoformat()
    if isinstance(item, timedelta):
        return item.total_seconds()
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, Decimal):
        if not item.is_finite():
            raise ValueError(f"JSON has no number {item}")
        return spelled(str(item))
    if isinstance(item, TEXT_TYPES):
        return str(item)
    if hasattr(item, "dtype") and hasattr(item, "tolist"):  # numpy's scalars and arrays
        if item.ndim:
            return list(item)
        # tolist() would make an integer of a time, and 0.10000000149 of a 32-bit 0.1.
        if item.dtype.kind == "f":
            return float(str(item))
        return str(item) if item.dtype.kind in "mM" else item.tolist()
    raise TypeError(f"an event holds JSON values and bytes, not {type(item).__name__}")


cdef bint keep_small_integer(Arena* arena, object item, Slice* text) except -1:
    """Write an int in the arena, if it fits in 64 bits."""
    cdef char[LONGEST_INTEGER] digits
    cdef int overflow
    cdef int64_t number = PyLong_AsLongLongAndOverflow(item, &overflow)
    if overflow:
        return False
    text[0] = put_signed_before(&digits[0] + sizeof(digits), number)
    keep(arena, text)
    return True


cdef object spell(object item):
    """A number as text."""
    if isinstance(item, int):
        return int.__repr__(item)
    if isinstance(item, SpelledNumber):
        return item.spelling
    if not math.isfinite(item):
        raise ValueError(f"JSON has no number {item}")
    return float.__repr__(item)


cdef object checked_name(object name):
    if not isinstance(name, str):
        raise TypeError(f"a field's name is a str, not {type(name).__name__}")
    return name


cdef int key_for(Keys* keys, object name) except -1:
    cdef Py_ssize_t size
    cdef const char* data = PyUnicode_AsUTF8AndSize(checked_name(name), &size)
    return add_key(keys, between(data, data + size))


cdef int set_fields(Rows* rows, object event) except -1:
    """Put an event's fields in the row under construction."""
    cdef Value value
    if not isinstance(event, (dict, Mapping)):
        raise TypeError(f"an event is a dict, not {type(event).__name__}")
    for name, item in event.items():
        try:
            from_python(&rows.arena, item, &value)
        except (TypeError, ValueError) as error:
            raise naming_field(name, error) from None
        set_field(rows, key_for(&rows.keys, name), value)
    return 0


cdef object to_origin(const Metadata* meta):
    cdef const Stream* stream = meta.stream
    name = os.fsdecode(to_bytes(stream.name))
    return Origin(stream.id[:16], meta.offset, name, stream.read_at, meta.branch)


cdef int from_origin(Arena* arena, object origin, Metadata* meta) except -1:
    cdef bytes stream_id = origin.stream, name = os.fsencode(origin.name)
    cdef Stream* stream = <Stream*>take(arena, sizeof(Stream))
    if stream_id is None or len(stream_id) != 16:
        raise ValueError("an origin's stream is 16 bytes")
    memcpy(stream.id, <const char*>stream_id, 16)
    stream.read_at = origin.read_at
    stream.name = view(name)
    keep(arena, &stream.name)
    meta.stream, meta.offset, meta.branch = stream, origin.offset, origin.branch
    return 0
