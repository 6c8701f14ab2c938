"""`hash_commands` in plain Python, on hiredis's encoder."""

import hiredis


def hash_commands(prefix, keys, rows, fields, replace, ttl_ms):
    redis_keys = [prefix + key.encode() for key in keys]
    commands = [("DEL", *redis_keys)] if replace else []
    for key, redis_key, *values in zip(keys, redis_keys, *map(rows.texts, fields), strict=True):
        pairs = [item for pair in zip(fields, values, strict=True) if pair[1] is not None for item in pair]
        commands.append(("HSET", redis_key, *(pairs or ("_key", key))))
        if ttl_ms:
            commands.append(("PEXPIRE", redis_key, ttl_ms))
    return b"".join(map(hiredis.pack_command, commands)), len(commands)
