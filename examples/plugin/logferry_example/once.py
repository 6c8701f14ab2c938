from typing import Annotated

import logferry


class Once(logferry.Transform, name="once"):
    """Drop an event whose id was seen a short while ago, even before a restart."""

    field: Annotated[str, logferry.Option("The field that identifies an event.")] = "id"
    window: Annotated[logferry.Duration, logferry.Option("How long an id is kept.")] = logferry.Duration("1h")

    def open(self, context: logferry.Context) -> None:
        self.seen = context.state
        self.seen.max_keys = 1_000_000

    def process(self, event: logferry.Event) -> logferry.Event | None:
        key = event.get(self.field)
        if key is None:
            return event
        if key in self.seen:
            return None
        self.seen.set(key, True, ttl=self.window)
        return event
