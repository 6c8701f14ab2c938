from collections.abc import Sequence
from typing import Annotated, ClassVar

import logferry

WRITTEN = "written"


class Thru(logferry.Transform, name="thru"):
    """Write a copy of each event to a sink, and pass the event on unchanged."""

    safe_to_repeat: ClassVar[bool] = True

    sink: Annotated[
        str, logferry.Option("The name of the sink to write to. That sink needs no `inputs` of its own.")
    ]

    def links(self) -> list[logferry.Link]:
        return [logferry.Link("sink", self.sink, WRITTEN)]

    def output_ports(self) -> Sequence[str]:
        return (logferry.MAIN, WRITTEN)

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs.update(dict.fromkeys(self.output_ports(), plan.input()))
        if not plan.is_read(logferry.MAIN):
            inputs = ", ".join(f'"{name}"' for name in plan.inputs())
            plan.give_up(
                "",
                "a thru passes events on, so it cannot end a pipeline; have something read it, "
                f"or remove it and give sinks.{self.sink} inputs = [{inputs}]",
            )

    def apply(self, batch: logferry.Batch) -> dict[str, logferry.Batch]:
        return dict.fromkeys(self.output_ports(), batch)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Thru]
