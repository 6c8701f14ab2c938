import logferry


class Null(logferry.Sink, name="null"):
    """Drop events."""

    def send(self, batch: logferry.Batch) -> None:
        pass


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Null]
