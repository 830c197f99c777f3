import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gossipml import InputError, Simulator
from gossipml.network.node import pack, pack_json, unpack, unpack_json


def test_messages_of_one_sender_and_tag_arrive_in_order():
    async def program(node):
        for tag, value in (1, 10.0), (2, 20.0), (1, 11.0):
            node.push(1 - node.rank, tag, np.array([value]))
        return [(await node.receive(1 - node.rank, tag))[0] for tag in (2, 1, 1)], node.bytes_sent

    assert Simulator(2).run(program) == [([20, 10, 11], 24)] * 2


def test_a_payload_cannot_be_changed_once_pushed():
    async def program(node):
        payload = np.zeros(1)
        node.push(0, 1, payload)
        payload += 1

    with pytest.raises(ValueError, match="read-only"):
        Simulator(1).run(program)


def test_a_deadlock_is_an_error():
    with pytest.raises(RuntimeError, match="deadlock"):
        Simulator(2).run(lambda node: node.receive(0, 1))


def test_the_node_count_is_checked():
    with pytest.raises(InputError, match="n_nodes must be"):
        Simulator(0).run(lambda node: node.pause())


@given(st.lists(st.integers(-(2**31), 2**31 - 1)), st.text())
def test_any_array_or_text_survives_packing(numbers, text):
    assert unpack(pack(np.array(numbers, np.int32)), np.int32).tolist() == numbers
    assert unpack_json(pack_json(text)) == text
