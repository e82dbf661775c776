"""The few fields of TensorFlow's protobuf messages that model files use."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FLOAT32, INT32 = 1, 3

# Each field is "[repeated|optional] type name number"; an optional one is written even when it is false.
# Text is read as bytes, so that no encoding can be wrong.
_MESSAGES = {
    "Dimension": ["int64 size 1"],
    "Shape": ["repeated Dimension dim 2"],
    "BundleEntry": [
        "int32 dtype 1",
        "Shape shape 2",
        "int32 shard 3",
        "int64 offset 4",
        "int64 size 5",
        "fixed32 crc 6",
    ],
    "Tensor": ["int32 dtype 1", "optional bytes shape 2", "bytes content 4", "repeated float floats 5"],
    "List": ["repeated int64 ints 3"],
    "Value": [
        "List list 1",
        "bytes text 2",
        "int64 int 3",
        "optional bool flag 5",
        "int32 dtype 6",
        "Shape shape 7",
        "Tensor tensor 8",
    ],
    "Attribute": ["bytes key 1", "Value value 2"],
    "Node": ["bytes name 1", "bytes op 2", "repeated bytes inputs 3", "repeated Attribute attributes 5"],
    "Graph": ["repeated Node nodes 1"],
    # A node as it is read: its attributes merge, and no message repeats, so memory stays in proportion.
    "Constant": ["bytes name 1", "ConstantAttribute attribute 5"],
    "ConstantAttribute": ["ConstantValue value 2"],
    "ConstantValue": ["Tensor tensor 8"],
}


def _message_classes(*names: str) -> list[Any]:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="model.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for text in fields:
            *marks, kind, name, number = text.split()
            label = field_type.LABEL_REPEATED if "repeated" in marks else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if "optional" in marks:
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{name}")
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


BundleEntry, Constant, Graph, TensorShape = _message_classes("BundleEntry", "Constant", "Graph", "Shape")


def shape_message(shape: tuple[int, ...]) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in shape]}


def shape_of(message: Any) -> tuple[int, ...]:
    return tuple(dimension.size for dimension in message.dim)


def read_varints(content: bytes, position: int, count: int) -> tuple[list[int], int]:
    """Return `count` numbers and the position after them."""
    numbers, number, shift = [], 0, 0
    for end, byte in enumerate(content[position : position + 10 * count], position + 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
            if len(numbers) == count:
                return numbers, end
    raise ValueError("a number is cut short")


def varints(*numbers: int) -> bytes:
    content = bytearray()
    for number in numbers:
        while number >= 0x80:
            content.append(number & 0x7F | 0x80)
            number >>= 7
        content.append(number)
    return bytes(content)
