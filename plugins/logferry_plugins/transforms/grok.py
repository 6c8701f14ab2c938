from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import logferry
from logferry import MAIN, Option, ParserTransform, Problem, kernels

_EXAMPLES = {
    "Time, level and text": "%{TIMESTAMP_ISO8601:timestamp} %{LOGLEVEL:level} %{GREEDYDATA:text}",
    "Time": "%{TIMESTAMP_ISO8601:timestamp}",
    "IP address": "%{IP:client}",
    "Word": "%{WORD:word}",
    "Integer": "%{INT:number:int}",
    "Up to a space": "%{NOTSPACE:value}",
    "The rest": "%{GREEDYDATA:rest}",
}


class Grok(ParserTransform, name="grok"):
    """Parse a field with Logstash's grok patterns. Other events go to the `unmatched` output, unchanged."""

    patterns: Annotated[
        str | tuple[str, ...],
        Option(
            "A pattern such as `%{IP:client} %{INT:status:int}`, or a list. The first to match is used.",
            syntax="grok",
            examples=_EXAMPLES,
        ),
    ]
    definitions: Annotated[
        Mapping[str, str],
        Option("Your own named patterns. They replace others of the same name.", syntax="grok"),
    ] = {}
    pattern_files: Annotated[
        tuple[Path, ...], Option("Files of named patterns in Logstash's format, or folders of such files.")
    ] = ()
    time_field: Annotated[
        str | None,
        Option('The capture that gives `timestamp`, or `""` for none. Default: the one named `timestamp`.'),
    ] = None
    timezone: Annotated[
        str | None,
        Option("The time zone of times that have no offset, such as `Europe/Paris`. Default: the machine's."),
    ] = None

    stateless = True

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        if not self.patterns:
            yield Problem("patterns", 'give at least one, such as "%{COMBINEDAPACHELOG}"')

    def plan(self, plan: logferry.Plan) -> None:
        super().plan(plan)
        self._definitions = {**self._read_pattern_files(plan), **self.definitions}
        patterns = self._texts = (self.patterns,) if isinstance(self.patterns, str) else self.patterns
        self._compiled = []
        for number, text in enumerate(patterns, 1):
            try:
                self._compiled.append(kernels.compile_grok(text, self._definitions, self.time_field))
            except ValueError as error:
                plan.report("patterns", f"pattern {number}: {error}" if patterns[1:] else str(error))
        if len(self._compiled) < len(patterns):
            return
        fields = [field for compiled in self._compiled for field in compiled.fields]
        if self.time_field and not {self.time_field, self.time_field.split(".")[0]} & set(fields):
            plan.report("time_field", f'no pattern captures "{self.time_field}"')
        if self.target is None:
            schema = plan.input() if self.keep_source else plan.input().without([self.parsed_field])
            plan.outputs[MAIN] = schema.adding_parsed(fields)

    def _read_pattern_files(self, plan: logferry.Plan) -> dict[str, str]:
        definitions: dict[str, str] = {}
        for path in self.pattern_files:
            files = sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]
            for file in files:
                plan.depends_on(file)
                try:
                    definitions |= kernels.read_definitions(file.read_text("utf-8-sig"))
                except OSError as error:
                    plan.give_up("pattern_files", f"cannot read {file}: {error.strerror}")
                except ValueError as error:
                    plan.give_up("pattern_files", f"{file}: {error}")
        return definitions

    def open(self, context: logferry.Context) -> None:
        super().open(context)
        self._context = context
        # A pattern has scratch state, so the first to open takes the plan's, and its copies compile theirs.
        compiled = self._compiled or [
            kernels.compile_grok(text, self._definitions, self.time_field) for text in self._texts
        ]
        self._compiled = []
        self._grok = kernels.Grok([each.pattern for each in compiled], self.merger, self.target)

    def parse(self, batch: logferry.Batch) -> tuple[logferry.Batch, logferry.Batch]:
        parsed, unmatched, gave_up = self._grok.parse(batch, self.parsed_field, self.keep_source)
        if gave_up:
            self._context.count("regex gave up", gave_up)
            self._context.log.warning(
                "a pattern backtracked past its limit, and left an event unparsed; "
                "use NOTSPACE or DATA in place of GREEDYDATA"
            )
        return parsed, unmatched


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Grok]
