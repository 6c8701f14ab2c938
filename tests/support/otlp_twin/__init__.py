"""The slow twin of `parse_otlp`, on the protobuf library and Python's JSON parser."""

from support.otlp_twin import events, from_json, from_protobuf


def events_of(body, *, is_json=False):
    return events.events_of(body, from_json.JSON if is_json else from_protobuf.PROTOBUF)
