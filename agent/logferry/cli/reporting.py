"""Turns a command's failure into a message and an exit code."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from logferry.cli.exit_codes import BAD_CONFIG, FAILED


@contextmanager
def reporting_errors() -> Iterator[None]:
    # Imported here, since --help and --version need none of them.
    from logferry.api.errors import Fatal
    from logferry.config import ConfigError
    from logferry.messages.log import log_to_stderr, safe

    log_to_stderr()
    try:
        yield
    except ConfigError as error:
        print(*map(safe, error.lines), sep="\n", file=sys.stderr)
        sys.exit(BAD_CONFIG)
    except Fatal as error:
        logging.getLogger("logferry").error("%s", error)
        sys.exit(FAILED)
