"""Any bytes give a value or a UserError, never another exception."""

import json
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simapp.errors import UserError
from simapp.models.bundle import masked_crc, read_index, write_checkpoint
from simapp.models.graph import read_graph, write_graph
from simapp.models.layers import policy_network
from simapp.models.metadata import parse_metadata
from simapp.models.pointers import Checkpoint, read_evaluated, read_pointer
from simapp.models.protos import read_varints
from tests.models.making import CONTINUOUS, FIELDS, flipped, metadata

TINY = {name: np.ones((2,) * len(shape), "f4") for name, shape in policy_network(metadata()).shapes.items()}
INDEX, GRAPH = write_checkpoint(TINY)[0], write_graph(metadata(), TINY)
KEYS = st.sampled_from(
    ["best_checkpoint", "last_checkpoint", "name", "speed", "steering_angle", "low", "high"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just("1_Step-2.ckpt"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def mutated(draw, content):
    result = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content) - 1))
        result[start : start + draw(st.integers(0, 2))] = draw(st.binary(max_size=3))
    return bytes(result)


@given(st.binary() | mutated(b'model_checkpoint_path: "/a/12_Step-3.ckpt"'))
def test_any_bytes_as_a_pointer(content):
    with suppress(UserError):
        checkpoint = read_pointer(content, "pointer")
        assert checkpoint.number >= 0
        assert "/" not in checkpoint.name


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_as_the_evaluated_checkpoints(content):
    with suppress(UserError):
        assert read_evaluated(content, "pointer").keys() <= {"best", "last"}


@given(st.sampled_from([{}, CONTINUOUS]), st.sampled_from([*FIELDS, "lidar_config", *CONTINUOUS]), JSON)
def test_any_value_in_the_metadata(base, key, value):
    with suppress(UserError):
        assert parse_metadata(json.dumps(FIELDS | base | {key: value}).encode(), "file").actions.outputs >= 1


@given(st.binary() | mutated(INDEX))
def test_any_bytes_as_an_index_are_refused_or_read_rightly(content):
    with suppress(UserError):
        assert read_index(content, "index") == read_index(INDEX, "index")


@given(st.data())
def test_any_block_with_a_right_checksum_in_an_index(data):
    (meta_offset,), _ = read_varints(INDEX, len(INDEX) - 48, 1)
    size = meta_offset - 5
    block = data.draw(mutated(INDEX[:size])).ljust(size, b"\0")[:size] + b"\0"
    with suppress(UserError):
        variables = read_index(block + struct.pack("<I", masked_crc(block)) + INDEX[meta_offset:], "index")
        assert all(isinstance(name, str) for name in variables)


@given(st.binary() | mutated(GRAPH))
def test_any_bytes_as_a_frozen_graph(content):
    with suppress(UserError):
        assert read_graph(content, "graph", TINY).keys() <= TINY.keys()


def test_a_changed_bit_in_an_index_is_noticed():
    with pytest.raises(UserError, match="index is damaged: a block does not match its checksum"):
        read_index(flipped(INDEX, 100), "index")


def test_a_graph_of_countless_nodes_is_refused():
    with pytest.raises(UserError, match="limit of 20,000 nodes"):
        read_graph(b"\n\0" * 10_000_000, "graph", TINY)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"12_Step-7294.ckpt", "12_Step-7294.ckpt"),
        (b"\xef\xbb\xbf 12_Step-7294.ckpt\r\n", "12_Step-7294.ckpt"),
        ("12_Step-7294.ckpt\r\n".encode("utf-16"), "12_Step-7294.ckpt"),
        (b"12_Step-7294.ckpt.index", "12_Step-7294.ckpt"),
        (b'model_checkpoint_path: "/opt/ml/12_Step-7294.ckpt"\nall: "9_Step-1.ckpt"', "12_Step-7294.ckpt"),
        (b"model.ckpt-12", "model.ckpt-12"),
    ],
)
def test_every_form_of_pointer_is_read(content, name):
    assert read_pointer(content, "pointer") == Checkpoint(12, name)
