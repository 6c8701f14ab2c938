import logferry
from logferry_plugins.transforms.parsing import ParserTransform


class Json(ParserTransform, name="json"):
    """Parse a field that holds a JSON object. Other events go to the `unmatched` output, unchanged."""

    def apply(self, batch: logferry.Batch) -> dict[str, logferry.Batch]:
        parsed, unmatched = logferry.kernels.parse_json(batch, self.source, self.target, self.keep_source)
        return {logferry.MAIN: parsed, "unmatched": unmatched}


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Json]
