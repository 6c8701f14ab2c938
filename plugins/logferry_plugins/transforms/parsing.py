"""The options that `kv` and `json` share."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import logferry


class ParserTransform(logferry.Transform):
    side_ports: ClassVar[Sequence[str]] = ("unmatched",)

    source: Annotated[str, logferry.Option("The field to parse.")] = "message"
    target: Annotated[
        str | None, logferry.Option("The field to put the result in. Default: the top level of the event.")
    ] = None
    keep_source: Annotated[bool, logferry.Option("Keep the `source` field after it has been parsed.")] = True

    def plan(self, plan: logferry.Plan) -> None:
        plan.require("source", self.field_name(self.source))
        plan.outputs["unmatched"] = schema = plan.input()
        if self.target is not None:
            schema = schema if self.keep_source else schema.without([self.field_name(self.source)])
            plan.outputs[logferry.MAIN] = schema.adding([self.field_name(self.target)])

    def field_name(self, written: str) -> str:
        """Return the field that a `source` or `target` option names. Subclasses may accept other syntax."""
        return written
