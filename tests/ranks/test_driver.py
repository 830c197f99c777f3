"""Runs on every rank, under pytest-mpi."""

import time

import numpy as np
import pytest
from mpi4py import MPI
from threadpoolctl import threadpool_info

from gossipml.errors import InputError, PeerError
from gossipml.gossip.group import Gossip
from gossipml.network.cores import allowed_cores
from gossipml.network.mpi import MpiNetwork
from gossipml.settings.algorithms import GossipSettings

pytestmark = pytest.mark.mpi(min_size=2)
WORLD = MPI.COMM_WORLD
LAST = WORLD.size - 1


def test_a_sleeping_rank_loses_no_mass():
    async def program(node):
        time.sleep(2 * (node.rank == LAST))
        return await Gossip(node).total(np.full(100_000, node.rank + 1.0))

    np.testing.assert_allclose(MpiNetwork().run(program)[0], sum(range(WORLD.size + 1)), 1e-11)


@pytest.mark.parametrize("protocol", ["paced", "allreduce"])
@pytest.mark.parametrize("failing", [0, LAST])
def test_a_fault_on_one_rank_is_raised_on_all(protocol, failing):
    async def program(node):
        gossip = Gossip(node, GossipSettings(protocol=protocol))
        for step in range(5):
            if step == 3 and node.rank == failing:
                raise ZeroDivisionError("by design")
            await gossip.total(np.ones(100_000))

    with pytest.raises(
        ZeroDivisionError if WORLD.rank == failing else PeerError, match="by design"
    ):
        MpiNetwork().run(program)


def test_ranks_that_had_finished_hear_of_bad_input_too():
    async def program(node):
        if node.rank == LAST:
            time.sleep(0.2)
            raise InputError("late")

    with pytest.raises(InputError, match=r"^late$"):
        MpiNetwork().run(program)


def test_unread_messages_meet_neither_the_user_nor_the_next_run():
    async def litter(node):
        node.push((node.rank + 1) % WORLD.size, 1, np.full(200_000, 7.0))

    mine = WORLD.Irecv(np.empty(200_000))
    MpiNetwork().run(litter)
    assert MpiNetwork().run(lambda node: Gossip(node).total(np.ones(1)))[0] == pytest.approx(
        WORLD.size
    )
    assert not mine.Test()
    mine.Cancel()
    mine.Wait()


def test_threads_do_not_outnumber_cores():
    async def program(node):
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return max(node.threads, *blas)

    assert WORLD.allreduce(MpiNetwork().run(program)[0]) <= max(WORLD.size, len(allowed_cores()))


def test_a_message_over_2_gibibytes():
    length = 2**28 + 1000

    async def program(node):
        if node.rank == 0:
            payload = np.zeros(length)
            payload[-1] = 5
            node.push(1, 1, payload)
        else:
            payload = await node.receive(0, 1)
        return len(payload), payload[-1]

    assert MpiNetwork().run(program) == [(length, 5)]
