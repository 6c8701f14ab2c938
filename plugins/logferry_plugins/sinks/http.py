from typing import Annotated, Literal

import logferry
from logferry import Option


class Http(logferry.HttpSink, name="http"):
    """Send events to an HTTP endpoint. Any 2xx response counts as delivered."""

    method: Annotated[Literal["POST", "PUT"], Option("The HTTP request method.")] = "POST"
    format: Annotated[
        Literal["ndjson", "json_array"],
        Option("The format of the request body: newline-delimited JSON, or one JSON array."),
    ] = "ndjson"

    @property
    def content_type(self) -> str:
        return "application/x-ndjson" if self.format == "ndjson" else "application/json"

    def encode(self, batch: logferry.Batch) -> bytes:
        return batch.to_ndjson() if self.format == "ndjson" else batch.to_json_array()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Http]
