"""Shares the process's file descriptors between open logs and senders' connections."""

import resource
from collections.abc import Hashable

# What every source in the process holds open now.
files: set[Hashable] = set()
connections: set[Hashable] = set()


def limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def max_connections() -> int:
    """What open logs leave over, less an eighth of the limit for sinks, the state and new logs."""
    return limit() * 7 // 8 - len(files)


def max_files() -> int:
    """Up to half of the limit. Logs give way to connections, since a log can be opened again."""
    total = limit()
    return max(total // 16, min(total // 2, total * 7 // 8 - len(connections)))
