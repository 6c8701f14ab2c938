from __future__ import annotations

import importlib.util
import itertools
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import logferry

if TYPE_CHECKING:
    import redis

KEYS_PER_SCAN = 1000
MULTI, EXEC = b"*1\r\n$5\r\nMULTI\r\n", b"*1\r\n$4\r\nEXEC\r\n"


class RedisKv(logferry.KvSink, name="redis_kv"):
    """Write each row to Redis or Valkey, as a hash at `collection:_key`. It needs the `redis` extra."""

    url: Annotated[
        logferry.Secret,
        logferry.Option(
            "The server's URL: `redis://`, `rediss://` (TLS) or `unix://`. It may include a username and "
            "password."
        ),
    ]
    timeout: Annotated[
        logferry.Duration,
        logferry.Option("The timeout for connecting, and for each response.", min=0.001, max=86400),
    ] = logferry.Duration("30s")
    ttl: Annotated[
        logferry.Duration | None,
        logferry.Option(
            "How long a row lives after it is written. Default: for ever.", min=0.001, max=10**10
        ),
    ] = None

    def check(self) -> Iterator[logferry.Problem]:
        yield from super().check()
        if importlib.util.find_spec("redis") is None:
            yield logferry.Problem(
                "", "it needs the Redis client; install it with: pip install 'redis[hiredis]'"
            )
            return
        try:
            self._client().close()
        except (ValueError, TypeError):
            yield logferry.Problem("url", 'this is not a Redis URL; write it like "redis://127.0.0.1:6379/0"')

    def open(self, context: logferry.Context) -> None:
        self._redis = self._client()

    def close(self) -> None:
        self._redis.close()

    def write_rows(self, keys: list[str], rows: logferry.Batch) -> None:
        commands, count = logferry.kernels.hash_commands(
            f"{self.collection}:".encode(),
            keys,
            rows,
            self.value_fields,
            replace=self.mode == "replace",
            ttl_ms=round(self.ttl * 1000) if self.ttl else None,
        )
        # Use a transaction, so that no reader sees a row between its DEL and its HSET.
        with self._retry_on_error():
            self._transact(commands, count)

    def _transact(self, commands: bytes, count: int) -> None:
        """Send `count` commands between MULTI and EXEC. redis-py's pipeline costs many times as much."""
        import redis

        pool: Any = self._redis.connection_pool
        connection = pool.get_connection()
        try:
            connection.send_packed_command([MULTI, commands, EXEC])
            *_, results = [connection.read_response() for _ in range(count + 2)]
        except BaseException as error:
            # Unread responses would be taken for those of the next commands.
            connection.disconnect()
            # Not their subclasses, which mean a bad password or a server that is loading.
            if type(error) in (redis.TimeoutError, redis.ConnectionError):
                raise logferry.RequestFailed(f"Redis: {error}") from None
            raise
        finally:
            pool.release(connection)
        for result in results:
            if isinstance(result, Exception):
                raise logferry.Reject(f"Redis answered: {result}")

    def read_rows(self) -> Iterator[logferry.Event]:
        prefix = f"{self.collection}:".encode()
        with self._retry_on_error(), closing(self._client()) as client:
            found = client.scan_iter(re.sub(rb"[][*?\\]", rb"\\\g<0>", prefix) + b"*", KEYS_PER_SCAN, "hash")
            while redis_keys := list(itertools.islice(found, KEYS_PER_SCAN)):
                pipeline = client.pipeline(transaction=False)
                for redis_key in redis_keys:
                    pipeline.hgetall(redis_key)
                for redis_key, row in zip(redis_keys, pipeline.execute(), strict=True):
                    # An empty row was deleted after the scan found it.
                    if row:
                        pairs = {**row, b"_key": redis_key.removeprefix(prefix)}.items()
                        yield {
                            name.decode(errors="replace"): value.decode(errors="replace")
                            for name, value in pairs
                        }

    def _client(self) -> redis.Redis:
        import redis

        seconds = float(self.timeout)
        return redis.Redis.from_url(self.url.reveal(), socket_timeout=seconds, socket_connect_timeout=seconds)

    @contextmanager
    def _retry_on_error(self) -> Iterator[None]:
        import redis

        try:
            yield
        except redis.RedisError as error:
            # The server is down, loading, full or read-only, or it refused the password.
            raise logferry.Retry(f"Redis: {error}") from None


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [RedisKv]
