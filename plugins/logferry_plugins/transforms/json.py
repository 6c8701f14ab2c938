import logferry
from logferry import ParserTransform


class Json(ParserTransform, name="json"):
    """Parse a field that holds a JSON object. Other events go to the `unmatched` output, unchanged."""

    stateless = True

    def parse(self, batch: logferry.Batch) -> tuple[logferry.Batch, logferry.Batch]:
        return logferry.kernels.parse_json(
            batch, self.parsed_field, self.target, self.keep_source, merger=self.merger
        )


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Json]
