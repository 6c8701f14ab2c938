"""Encodes the keys and values of `context.state`: pickles of plain data, which can name no other code."""

import collections
import datetime
import decimal
import io
import ipaddress
import numbers
import pickle
import uuid
from typing import Any

PROTOCOL = 5
SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_CLASSES = {
    (each.__module__, each.__name__): each
    for each in (
        *(int, float, str, list, dict, set),
        *(collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
        *(decimal.Decimal, uuid.UUID, ipaddress.IPv4Address, ipaddress.IPv6Address),
    )
}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        cls = value if isinstance(value, type) else type(value)
        if _CLASSES.get((cls.__module__, cls.__name__)) is cls:
            return NotImplemented
        if isinstance(value, numbers.Integral):
            return int, (int(value),)
        if isinstance(value, numbers.Real):
            return float, (float(value),)
        raise TypeError(f"state holds plain data, such as text, numbers, lists and dicts, not {cls.__name__}")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _CLASSES[module, name]


def encode(value: object) -> bytes:
    if type(value) in SCALARS:
        return pickle.dumps(value, PROTOCOL)
    out = io.BytesIO()
    _Pickler(out, PROTOCOL).dump(value)
    return out.getvalue()


def decode(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
