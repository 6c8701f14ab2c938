from collections.abc import Iterable

from logferry_native.events.batch import Batch

def hash_commands(
    prefix: bytes, keys: Iterable[str], rows: Batch, fields: Iterable[str], replace: bool, ttl_ms: int | None
) -> tuple[bytes, int]:
    """Return the commands that store each row's `fields` at `prefix` and its key, and their number.

    They are a DEL of every key if `replace` is set, then each row's HSET and, with a TTL, its PEXPIRE.
    """
