"""Compresses request bodies and objects."""

import sys
from typing import Literal

Compression = Literal["none", "gzip", "zstd"]


def compress(data: bytes, compression: Compression) -> bytes:
    """Compress at the fastest level. Equal data gives equal bytes."""
    if compression == "none":
        return data
    return {"gzip": _gzip, "zstd": _zstd}[compression](data)


def _gzip(data: bytes) -> bytes:
    # ISA-L compresses as well as zlib's fastest level, in half the time.
    from isal import igzip

    return igzip.compress(data, compresslevel=1, mtime=0)


def _zstd(data: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.compress(data, level=1)
