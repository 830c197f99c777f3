"""Runs on every rank, under pytest-mpi."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
import truth
from mpi4py import MPI

from gossipml import GossipKMeans
from gossipml.algorithms.clustering.local import LocalClusters
from gossipml.network.mpi import MpiNode
from gossipml.network.node import MAX_OFFERS
from gossipml.studies.kmeans_paper import a_law_per_node

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD


def assert_ends_at_a_fixed_point(seed, **settings):
    shards = a_law_per_node(6000, WORLD.size, seed)
    model = GossipKMeans(16, protocol="async", random_state=seed, **settings).fit(
        shards[WORLD.rank]
    )
    rows = np.concatenate(shards)
    assert (
        truth.sse(rows, truth.lloyd_step(rows, model.cluster_centers_))
        > (1 - 1e-4) * model.inertia_
    )
    assert len(set(WORLD.allgather(model.cluster_centers_.tobytes()))) == 1


@pytest.mark.parametrize(("seed", "shift"), [(0, "off"), (1, "off"), (2, "utility")])
def test_a_fixed_point(seed, shift):
    assert_ends_at_a_fixed_point(seed, shift=shift)


@pytest.mark.parametrize("stopped", [0, 1])
def test_the_others_keep_exchanging_while_a_rank_is_stopped(monkeypatch, stopped):
    assign, arrivals = LocalClusters.assign, MpiNode.arrivals
    pause, heard, queued = [], [], [0]

    async def stop_in_the_first_free_pass(clusters, centroids, meanwhile=None):
        if meanwhile and WORLD.rank == stopped and not pause:
            waker = subprocess.Popen(["sh", "-c", f"sleep 5; kill -CONT {os.getpid()}"])
            pause.append(time.time())
            os.kill(os.getpid(), signal.SIGSTOP)
            pause.append(time.time())
            waker.wait()
        return await assign(clusters, centroids, meanwhile)

    async def listen(node, tag):
        payloads = await arrivals(node, tag)
        heard.extend(time.time() for _ in payloads)
        queued.append(len(node._offers) + len(payloads))
        return payloads

    monkeypatch.setattr(LocalClusters, "assign", stop_in_the_first_free_pass)
    monkeypatch.setattr(MpiNode, "arrivals", listen)
    assert_ends_at_a_fixed_point(0, shift="off")
    start, end = WORLD.bcast(pause, stopped)
    if WORLD.rank != stopped:
        assert np.histogram(heard, 4, (start, end))[0].min() > 0
    assert max(queued) <= MAX_OFFERS + WORLD.size
