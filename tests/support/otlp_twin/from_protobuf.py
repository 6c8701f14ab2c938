"""OTLP's binary encoding."""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from support.otlp_twin.events import Encoding, json_number

_Field = descriptor_pb2.FieldDescriptorProto


def _request_class() -> Any:
    """Shippers put any bytes in a string, and protobuf would refuse the whole request for one that is not
    UTF-8. So this copy of the schema has bytes in place of strings.
    """
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, logs_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for kind in file.message_type for field in kind.field):
            if field.type == _Field.TYPE_STRING:
                field.type = _Field.TYPE_BYTES
        pool.Add(file)
    # LogsData has the same fields as ExportLogsServiceRequest.
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("opentelemetry.proto.logs.v1.LogsData"))


_Request = _request_class()


def _decode(body: bytes) -> Any:
    try:
        return _Request.FromString(body)
    except message.DecodeError:
        raise ValueError("the body is not an ExportLogsServiceRequest in protobuf") from None


def _text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def _value(value: Any) -> object:
    if text := value.string_value:
        return text.decode("utf-8", "replace")
    match kind := value.WhichOneof("value"):
        case "int_value" | "bool_value" | "bytes_value":
            return getattr(value, kind)
        case "string_value":
            return ""
        case "double_value":
            return json_number(value.double_value)
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
    return None


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key.decode("utf-8", "replace"): _value(pair.value) for pair in pairs}


PROTOBUF = Encoding(_decode, _text, bytes.hex, _value, _attributes)
