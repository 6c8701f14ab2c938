"""The options that `kv` and `json` share."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import logferry


class Parser(logferry.Transform):
    side_ports: ClassVar[Sequence[str]] = ("unmatched",)

    source: Annotated[str, logferry.Option("The field to parse.")] = "message"
    target: Annotated[
        str | None, logferry.Option("Put the result in this field, not at the top of the event.")
    ] = None
    keep_source: Annotated[bool, logferry.Option("Keep the source field of an event that was parsed.")] = True
