import sys
from pathlib import Path

import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from running import mpirun, on_nodes, process, refusal, summary

import gossipml
from gossipml import InputError, Simulator
from gossipml.gossip import aggregates

ROWS = truth.blobs(500, 3)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 500) * 1.0
TRUE = {
    "min": ROWS[WEIGHTS > 0].min(0),
    "max": ROWS[WEIGHTS > 0].max(0),
    "sum": WEIGHTS @ ROWS,
    "mean": np.average(ROWS, 0, WEIGHTS),
}
EXAMPLE = str(Path(__file__).parents[2] / "examples" / "own_program.py")


@pytest.mark.parametrize("what", TRUE)
@pytest.mark.parametrize("protocol", ["paced", "async", "paper", "allreduce"])
@pytest.mark.parametrize("n_nodes", [1, 2, 13])
def test_each_aggregate_is_the_central_one(what, protocol, n_nodes):
    network = Simulator(n_nodes, partition="size", skew=0.1)
    found = gossipml.aggregate(
        what, ROWS, sample_weight=WEIGHTS, network=network, protocol=protocol, random_state=0
    )
    np.testing.assert_allclose(found, TRUE[what], 1e-4 if protocol == "paper" else 1e-10)


@given(
    st.sampled_from(["random", "exponential", "ring", "torus"]),
    st.sampled_from(["paced", "async"]),
    st.integers(1, 12),
    st.integers(0, 2**32),
)
def test_every_node_gets_the_true_mean_on_every_topology(topology, protocol, size, seed):
    values = np.random.default_rng(seed).normal(size=size)

    async def program(gossip):
        return await aggregates.mean(
            gossip, values[gossip.place], gossip.place + 1
        ), await aggregates.minimum(gossip, values[gossip.place])

    means, minima = np.transpose(
        on_nodes(size, program, topology=topology, protocol=protocol, random_state=seed)
    )
    np.testing.assert_allclose(means, np.average(values, weights=np.arange(size) + 1), atol=1e-10)
    assert (minima == values.min()).all()


@pytest.mark.parametrize("protocol", ["paced", "async"])
@pytest.mark.parametrize(
    "links",
    ["".join(f"{n} -> {(n + 1) % 9}\n" for n in range(9)), "".join(f"4 {n}\n" for n in range(9))],
    ids=["directed ring", "star"],
)
def test_unequal_shards_on_the_users_graph(folder, links, protocol):
    (folder / "links.txt").write_text(links)
    where = [
        "--simulate",
        9,
        "--topology",
        "links.txt",
        "--partition",
        "size",
        "--protocol",
        protocol,
        "--seed",
        0,
    ]
    found = summary("aggregate", "mean", truth.write("rows.h5", X=ROWS), *where)
    np.testing.assert_allclose(found["values"], ROWS.mean(0), atol=1e-10)
    assert summary("aggregate", "max", "rows.h5", *where)["values"] == ROWS.max(0).tolist()


def test_pushes_keep_to_the_links(monkeypatch):
    links, used, push = [(0, 1), (1, 2), (2, 3), (1, 4)], set(), gossipml.network.node.Node.push

    def record(node, target, *rest):
        used.add(tuple(sorted((node.rank, target))))
        push(node, target, *rest)

    monkeypatch.setattr(gossipml.network.node.Node, "push", record)
    both_ways = np.concatenate([links, np.fliplr(links)])
    on_nodes(5, lambda gossip: aggregates.total(gossip, 1), topology=both_ways)
    assert used == set(links)


def test_a_long_ring_still_gives_the_true_mean():
    found = gossipml.aggregate("mean", ROWS, network=Simulator(100), topology="ring")
    np.testing.assert_allclose(found, ROWS.mean(0), atol=1e-10)


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ([(0, 1), (2, 3)], "disconnected: no path leads from node 0 to node 2"),
        ([(0, 9)], "names node 9"),
        ([(0, 1, 2)], "pairs"),
    ],
)
def test_bad_graphs(links, cause):
    with pytest.raises(InputError, match=cause):
        gossipml.aggregate("sum", ROWS, network=Simulator(4), topology=links)


def test_a_hopelessly_slow_graph_is_refused(folder):
    (folder / "links.txt").write_text("".join(f"{n} -> {(n + 1) % 300}\n" for n in range(300)))
    job = [
        "aggregate",
        "sum",
        truth.write("rows.h5", X=ROWS),
        "--simulate",
        300,
        "--topology",
        "links.txt",
    ]
    assert "mixes too slowly" in refusal(*job)
    assert summary(*job, "--pushes", 3)["disagreement"] > 1


def test_half_the_messages_lost_and_the_rest_delayed(folder):
    job = ["aggregate", "mean", truth.write("rows.h5", X=ROWS), "--simulate", 100, "--seed", 0]
    faults = ["--loss", 0.5, "--delay", "1-10"]
    lossy = summary(*job, *faults, "-o", "out.h5")
    np.testing.assert_allclose(truth.read("out.h5", "values"), ROWS.mean(0), atol=1e-9)
    assert lossy["messages_per_rank"] > 3 * summary(*job)["messages_per_rank"]
    # The paper's pushes are not sent again: its nodes agree, on a wrong mean.
    printed = summary(*job, *faults, "--protocol", "paper", "--pushes", 300)
    assert printed["disagreement"] < 1e-9 < 1e-2 < abs(printed["values"] - ROWS.mean(0)).max()


def test_the_example_in_the_simulator():
    assert "50 nodes: slopes [2.0, -1.0, 0.5]" in process([sys.executable, EXAMPLE]).stdout


@pytest.mark.launches
def test_the_example_on_mpi():
    assert "4 nodes: slopes [2.0, -1.0, 0.5]" in mpirun(4, [sys.executable, EXAMPLE, "mpi"]).stdout


@pytest.mark.launches
@pytest.mark.parametrize("flags", ["--protocol async --partition iid", "--topology ring"])
def test_the_command_on_mpi(folder, flags):
    truth.write("rows.h5", X=ROWS, w=WEIGHTS)
    found = summary(
        "aggregate", "mean", "rows.h5", "--weights", "rows.h5:/w", "-n", 5, *flags.split()
    )
    np.testing.assert_allclose(found["values"], TRUE["mean"], atol=1e-10)
