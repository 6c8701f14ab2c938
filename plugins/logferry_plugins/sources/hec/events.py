"""Parses the body of an HTTP Event Collector (HEC) request into events."""

import json
from collections.abc import Mapping

import logferry

FIELDS = ("body", "source_type", "source", "host", "timestamp", "attributes")
QUERY_PARAMETERS = ("host", "index", "source", "sourcetype", "time")
MAX_EVENTS = 500_000
# The limit on the size of the query's values times the number of events, each of which gets a copy.
MAX_QUERY_COPIES_SIZE = 32 << 20
_FAULTS = {
    6: "Invalid data format",
    12: "Event field is required",
    13: "Event field cannot be blank",
    15: "Error in handling indexed fields",
}


class HecResponse:
    """A HEC response: an HTTP status and a JSON body."""

    def __init__(self, status: int, code: int, text: str, number: int | None = None) -> None:
        self.status = status
        self.body = {"text": text, "code": code} | (
            {} if number is None else {"invalid-event-number": number}
        )

    def reply(self) -> logferry.HttpReply:
        return logferry.HttpReply(self.status, json.dumps(self.body).encode(), "application/json")


def events_of(
    body: bytes, defaults: Mapping[str, str], *, is_raw: bool
) -> tuple[logferry.Batch, HecResponse | None]:
    """Return a request's events, and the response to a malformed one.

    As in Splunk, the events before a malformed one are accepted. A request over a limit raises HttpError.
    """
    query_size = sum(len(value.encode()) for value in defaults.values())
    limit = min(MAX_EVENTS, MAX_QUERY_COPIES_SIZE // max(query_size, 1))
    events, code = logferry.kernels.parse_hec(body, defaults, limit + 1, is_raw=is_raw)
    if len(events) > limit:
        subject = "A request" if limit == MAX_EVENTS else "A request with a query this long"
        raise logferry.HttpError(413, f"{subject} holds at most {limit} events")
    return events, HecResponse(400, code, _FAULTS[code], len(events)) if code else None
