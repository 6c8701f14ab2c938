from logferry_native.events.batch import Batch

def parse_otlp(body: bytes, max_events: int, max_copies_size: int, *, is_json: bool = False) -> Batch | None:
    """The log records of an ExportLogsServiceRequest. Raises ValueError if the body is not one.

    Returns None if it has more than `max_events` records, resources or scopes, or if the copies of its
    resources and scopes, one for each record, would be over `max_copies_size` bytes.
    """
