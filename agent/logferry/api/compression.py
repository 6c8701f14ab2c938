"""Compresses and decompresses request bodies and objects."""

import io
import struct
import sys
from types import ModuleType
from typing import Literal, Protocol

from logferry.api.cores import cores

Compression = Literal["none", "gzip", "zstd"]
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate, with no flags, time or operating system
# A body of several pieces is a sign of a backlog. Smaller pieces would compress less well.
GZIP_PIECE = 256 << 10
MIN_GZIP_PIECES = 4
READ_SIZE = 3 << 20  # under the size from which malloc maps memory


def compress(data: bytes, compression: Compression) -> bytes:
    """Compress at the fastest level. Other cores help with a large gzip body."""
    if compression == "none":
        return data
    return {"gzip": _gzip, "zstd": _zstd}[compression](data)


class Compressor(Protocol):
    def compress(self, data: bytes, /) -> bytes: ...
    def flush(self) -> bytes: ...


class _Uncompressed:
    def compress(self, data: bytes, /) -> bytes:
        return data

    def flush(self) -> bytes:
        return b""


def compressor(compression: Compression) -> Compressor:
    """Like `compress`, for data that comes in pieces."""
    if compression == "none":
        return _Uncompressed()
    if compression == "gzip":
        from isal import isal_zlib

        return isal_zlib.compressobj(1, wbits=31)  # with gzip's header
    stream: Compressor = _zstd_module().ZstdCompressor(level=1)
    return stream


def decompress(data: bytes, compression: str, size: int) -> bytes:
    """Return at most `size` bytes of gzip, zstd or deflate data. Raises ValueError if it is invalid."""
    from isal import igzip, isal_zlib

    try:
        if compression == "zstd":
            return _unzstd(data, size)
        if compression == "gzip":
            return _read(igzip.GzipFile(fileobj=io.BytesIO(data)), size)
        stream = isal_zlib.decompressobj()
        inflated = stream.decompress(data, size)
        if len(inflated) < size and (stream.unused_data or not stream.eof):
            raise EOFError
        return inflated
    except (OSError, EOFError, isal_zlib.error):  # type: ignore[misc]
        raise ValueError(f"its {compression} data is invalid") from None


def _read(file: io.BufferedIOBase, size: int) -> bytes:
    """One large read would map that much fresh memory, and pay a page fault for each page that it fills."""
    whole = io.BytesIO(file.read(min(size, READ_SIZE)))
    whole.seek(0, io.SEEK_END)
    while piece := file.read(min(size - whole.tell(), READ_SIZE)):
        whole.write(piece)
    return whole.getvalue()


def _gzip(data: bytes) -> bytes:
    # ISA-L compresses as well as zlib's fastest level, in half the time.
    from isal import igzip_lib  # igzip would import argparse and gzip

    if len(data) >= MIN_GZIP_PIECES * GZIP_PIECE and (threads := cores.count()) > 1:
        return _gzip_in_pieces(data, threads)
    return _GZIP_HEADER + igzip_lib.compress(data, 1, flag=igzip_lib.COMP_GZIP_NO_HDR)


def _gzip_in_pieces(data: bytes, threads: int) -> bytes:
    """Make one ordinary gzip member. A sync flush ends a piece on a whole byte, so the next can follow it."""
    from isal import isal_zlib

    def deflate(start: int) -> bytes:
        stream, stop = isal_zlib.compressobj(1, wbits=-15), start + GZIP_PIECE
        end = isal_zlib.Z_SYNC_FLUSH if stop < len(data) else isal_zlib.Z_FINISH
        return stream.compress(memoryview(data)[start:stop]) + stream.flush(end)

    pieces = cores.map(deflate, range(0, len(data), GZIP_PIECE), threads)
    return b"".join([_GZIP_HEADER, *pieces, struct.pack("<II", isal_zlib.crc32(data), len(data) % 2**32)])


def _zstd(data: bytes) -> bytes:
    return bytes(_zstd_module().compress(data, level=1))


def _unzstd(data: bytes, size: int) -> bytes:
    zstd = _zstd_module()
    try:
        return _read(zstd.ZstdFile(io.BytesIO(data)), size)
    except zstd.ZstdError as error:
        raise OSError from error


def _zstd_module() -> ModuleType:
    """Imported on first use, for a quicker start."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd
