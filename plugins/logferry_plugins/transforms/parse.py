from collections.abc import Iterator
from typing import Annotated

import logferry
from logferry import Option, ParserTransform, Problem, kernels

_CHOICES = ", ".join(f"`{name}`" for name in kernels.FORMATS)


class Parse(ParserTransform, name="parse"):
    """Parse a well-known log format. Other events go to the `unmatched` output, unchanged."""

    format: Annotated[
        str, Option(f"The log's format: {_CHOICES}.", examples={name: name for name in kernels.FORMATS})
    ]
    time_field: Annotated[
        str | None,
        Option('The parsed field that gives `timestamp`, or `""` for none. Default: the time of the line.'),
    ] = None
    timezone: Annotated[
        str | None,
        Option(
            "The time zone of times that have no offset, such as `Europe/Paris` or `UTC`. Default: the "
            "machine's."
        ),
    ] = None

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        if self.format not in kernels.FORMATS:
            yield Problem("format", f'no format "{self.format}"; choose from {", ".join(kernels.FORMATS)}')

    def open(self, context: logferry.Context) -> None:
        super().open(context)
        self._format = kernels.FORMATS[self.format](self.timezone)
        self.stateless = not self._format.TAKES_GIL
        if not isinstance(self.overwrite, bool):
            replaced = (*(self.overwrite or ()), *self._format.ORIGIN_FIELDS)
            self.merger = kernels.Merger(
                overwrite=replaced, time_field=self.time_field, timezone=self.timezone
            )

    def parse(self, batch: logferry.Batch) -> tuple[logferry.Batch, logferry.Batch]:
        return self._format.parse(batch, self.parsed_field, self.target, self.keep_source, self.merger)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Parse]
