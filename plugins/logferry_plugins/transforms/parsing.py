"""The options and the behaviour that `kv` and `json` share."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import logferry
from logferry import Expression, Program

_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
_COPY = "\0source"


class ParserTransform(logferry.Transform):
    safe_to_repeat: ClassVar[bool] = True
    side_ports: ClassVar[Sequence[str]] = ("unmatched",)

    source: Annotated[str, logferry.Option("The field to parse, or a path such as `request.body`.")] = (
        "message"
    )
    target: Annotated[
        str | None, logferry.Option("The field to put the result in. Default: the top level of the event.")
    ] = None
    keep_source: Annotated[bool, logferry.Option("Keep the `source` field after it has been parsed.")] = True
    time_field: Annotated[
        str | None,
        logferry.Option(
            'The parsed field that gives `timestamp`, or `""` for none. Default: the first of `@timestamp`, '
            "`timestamp`, `time` and `ts` that holds RFC 3339 or an epoch time."
        ),
    ] = None
    timezone: Annotated[
        str | None,
        logferry.Option(
            "The time zone of times that have no offset, such as `Europe/Paris`, `UTC` or `local`. Default: "
            "such a time is read only from `time_field`, in the machine's zone."
        ),
    ] = None
    overwrite: Annotated[
        bool | tuple[str, ...] | None,
        logferry.Option(
            "Which of the event's fields a parsed field may replace: `true` for all, `false` for none, or a "
            "list of the origin fields, such as `host`, to allow as well. Default: all but the origin fields."
        ),
    ] = None

    def check(self) -> Iterator[logferry.Problem]:
        try:
            self._new_merger()
        except ValueError as error:
            yield logferry.Problem("timezone", str(error))
        if self.timezone is not None and self.time_field == "":
            yield logferry.Problem("timezone", 'no time is read with time_field = ""; remove one of the two')
        if self.overwrite is not None and self.target is not None:
            yield logferry.Problem(
                "overwrite", "fields under `target` replace nothing; remove one of the two"
            )
        for name in () if isinstance(self.overwrite, bool) else self.overwrite or ():
            if name not in logferry.kernels.ORIGIN_FIELDS:
                choices = ", ".join(logferry.kernels.ORIGIN_FIELDS)
                yield logferry.Problem("overwrite", f'"{name}" is no origin field; choose from {choices}')

    def plan(self, plan: logferry.Plan) -> None:
        self.parsed_field, self._path = self.field_name(self.source), None
        if _PATH.fullmatch(self.parsed_field):
            path, self.parsed_field = self.parsed_field, _COPY
            removal = plan.program("source", f"project-away {path}") if not self.keep_source else None
            self._path = plan.expression("source", path), removal
        else:
            plan.require("source", self.parsed_field)
        plan.outputs["unmatched"] = schema = plan.input()
        if self.target is not None:
            schema = schema if self.keep_source else schema.without([self.field_name(self.source)])
            plan.outputs[logferry.MAIN] = schema.adding([self.field_name(self.target)])

    def open(self, context: logferry.Context) -> None:
        self._context, self.merger = context, self._new_merger()

    def apply(self, batch: logferry.Batch) -> dict[str, logferry.Batch]:
        parsed, unmatched = self._parse_path(batch, *self._path) if self._path else self.parse(batch)
        if self.merger.misses:
            self._context.count("failed time parses", self.merger.misses)
            self.merger.misses = 0
        return {logferry.MAIN: parsed, "unmatched": unmatched}

    def _parse_path(
        self, batch: logferry.Batch, path: Expression, removal: Program | None
    ) -> tuple[logferry.Batch, logferry.Batch]:
        """The kernels read only top-level fields, so the value is copied to one."""
        parsed, unmatched = (
            events.with_values(_COPY, [None] * len(events))
            for events in self.parse(path.assign(batch, _COPY))
        )
        return removal.run(parsed, self._context).get(
            logferry.MAIN, parsed[:0]
        ) if removal else parsed, unmatched

    def parse(self, batch: logferry.Batch) -> tuple[logferry.Batch, logferry.Batch]:
        """Return the events that were parsed and merged by `self.merger`, and the others."""
        raise NotImplementedError

    def field_name(self, written: str) -> str:
        """Return the field that a `source` or `target` option names. Subclasses may accept other syntax."""
        return written

    def _new_merger(self) -> logferry.kernels.Merger:
        return logferry.kernels.Merger(
            overwrite=self.overwrite, time_field=self.time_field, timezone=self.timezone
        )
