from collections.abc import Sequence
from typing import Annotated, ClassVar

import logferry

_EXAMPLES = {
    "Drop events": "drop status < 400",
    "Keep only": "where level = 'error'",
    "Drop by text": "drop message like '%healthz%'",
    "Add a field": "extend env = 'prod'",
    "Rename a field": "project-rename text = message",
    "Remove a field": "project-away file",
    "Extract by regex": r"parse-regexp message, 'user=(?<user>\w+)'",
}


class Spl(logferry.Transform, name="spl"):
    """Run a program in the pipeline language (SPL). Each named dataset that it outputs is an output port."""

    safe_to_repeat: ClassVar[bool] = True

    program: Annotated[
        str,
        logferry.Option(
            "Commands joined by `|`. Quote text as `'text'`, and an unusual field name as `\"a b\"`.",
            syntax="program",
            examples=_EXAMPLES,
        ),
    ]
    dialect: Annotated[
        logferry.Dialect,
        logferry.Option(
            "`sql` has 'strings' and \"field names\". `spl2` swaps the two, and its functions and operators "
            "give Splunk's answers."
        ),
    ] = "sql"

    def plan(self, plan: logferry.Plan) -> None:
        self._program = plan.program("program", self.program, self.dialect)
        plan.outputs.update(self._program.schemas)

    def output_ports(self) -> Sequence[str]:
        return list(self._program.schemas)

    def open(self, context: logferry.Context) -> None:
        self._context = context
        self.stateless = self._program.is_stateless

    def apply(self, batch: logferry.Batch) -> dict[str, logferry.Batch]:
        return self._program.run(batch, self._context)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Spl]
