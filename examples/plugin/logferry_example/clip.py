from typing import Annotated

import logferry


class Clip(logferry.Transform, name="clip"):
    """Shorten a text field."""

    field: Annotated[str, logferry.Option("Field to cut.")] = "message"
    limit: Annotated[int, logferry.Option("Characters kept.", min=1)]

    def apply(self, batch: logferry.Batch) -> logferry.Batch:
        return batch.map(self.field, lambda text: text[: self.limit])
