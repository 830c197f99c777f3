import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from running import command, refusal, summary

from gossipml import GossipKMeans, InputError, Simulator
from gossipml.gossip import aggregates
from gossipml.gossip.free import FreeSum
from gossipml.gossip.group import Gossip
from gossipml.network.node import MAX_OFFERS
from gossipml.settings.algorithms import GossipSettings

ROWS = truth.blobs(900, 3, 8)
START = truth.some_rows(ROWS, 8)


@st.composite
def faulty_networks(draw, crashes=False):
    size = draw(st.integers(2, 12))
    some = st.integers(0, size - 1)
    return Simulator(
        size,
        loss=draw(st.sampled_from([0, 0.2, 0.6])),
        delay=draw(st.sampled_from([0, 3, (1, 10)])),
        churn=draw(st.sampled_from([0, 0.3])),
        slow=draw(st.dictionaries(some, st.sampled_from([0.5, 4, 30]), max_size=2)),
        crash=draw(st.dictionaries(some, st.floats(0, 300), max_size=min(2, size - 1)))
        if crashes
        else None,
    )


def in_flight(node, tag):
    letters = [letter for other in node.simulation.nodes for letter in other.mailbox]
    return [payload for _, its_tag, _, payload in letters if its_tag == tag]


@given(faulty_networks(), st.integers(0, 2**32))
def test_mass_held_and_in_flight_is_constant(network, seed):
    values, sums = np.random.default_rng(seed).normal(size=network.n_nodes), {}

    async def program(node):
        gossip = Gossip(node, GossipSettings(random_state=seed))
        running = sums[node.rank] = FreeSum(gossip, values[[node.rank]])
        await gossip.barrier()
        for _ in range(40):
            await running.exchange()
            travelling = in_flight(node, running.tag)
            mass = sum(each.mass for each in sums.values()) + sum(travelling)
            np.testing.assert_allclose(mass, [values.sum(), len(values)], atol=1e-12)
            assert len(node._unanswered()) <= MAX_OFFERS
            await node.next_round()
        await running.drain()
        assert not in_flight(node, running.tag)

    network.run(program, seed=seed)


@given(
    faulty_networks(crashes=True),
    st.integers(0, 2**32),
    st.sampled_from(["paced", "async", "allreduce"]),
)
def test_survivors_get_the_true_sum_of_their_values(network, seed, protocol):
    async def program(node):
        gossip = Gossip(node, GossipSettings(protocol=protocol, random_state=seed))
        total = await aggregates.total(gossip, 2.0**node.rank)
        return total, node.members

    for total, members in network.run(program, seed=seed):
        assert set(range(network.n_nodes)) - set(members) <= set(network.crash)
        assert total == pytest.approx(sum(2.0**rank for rank in members), 1e-10)


def test_the_clock_counts_work_bandwidth_latency_and_delay():
    async def program(node):
        if node.rank == 0:
            await node.pause(work=50)
            node.push(1, 1, np.zeros(100))
        else:
            await node.receive(0, 1)
        return (await node.stop_clock())["virtual_seconds"]

    network = Simulator(2, speed=10, slow={0: 3}, bandwidth=400, latency=0.5, period=0.25, delay=4)
    assert network.run(program) == [15 + 2, 15 + 2 + 0.5 + 1]


@pytest.mark.parametrize(("faults", "arriving"), [({"loss": 0.3}, 0.7), ({"churn": 0.4}, 0.6)])
def test_the_share_of_messages_that_arrive(faults, arriving):
    async def program(node):
        for _ in range(300):
            node.push(node.rank ^ 1, 1, np.ones(1), resend=False)
            await node.next_round()
        return sum([len(await node.receive(node.rank ^ 1, 1)) for _ in range(300)]) / 300

    assert np.mean(Simulator(200, **faults).run(program)) == pytest.approx(arriving, abs=0.05)


@pytest.mark.parametrize("protocol", ["paced", "async", "paper"])
def test_a_seed_repeats_a_faulty_run(protocol):
    network = Simulator(6, loss=0.3, delay=(0, 4), churn=0.1)
    settings = {"protocol": protocol, "network": network, "max_iter": 6, "init": START}
    runs = [GossipKMeans(8, random_state=seed, **settings).fit(ROWS) for seed in (1, 1, 2)]
    assert runs[0].history_.tobytes() == runs[1].history_.tobytes()
    assert (
        runs[0].summary_["virtual_seconds"]
        == runs[1].summary_["virtual_seconds"]
        != runs[2].summary_["virtual_seconds"]
    )


def test_faults_cost_the_default_time_but_not_one_bit():
    faults = {"loss": 0.5, "delay": (1, 10), "churn": 0.1, "slow": {3: 5}}
    clean, faulty = (
        GossipKMeans(8, random_state=0, network=Simulator(20, **f)).fit(ROWS) for f in ({}, faults)
    )
    assert faulty.cluster_centers_.tobytes() == clean.cluster_centers_.tobytes()
    assert faulty.summary_["virtual_seconds"] > 100 * clean.summary_["virtual_seconds"]


def rounds_of(run):
    """The seed changes a run's length, so a death in a fixed round could come after the end."""
    return run["virtual_seconds"] / Simulator.period


def rerun_flags(run, deaths):
    """For the same run again, in which each node dies after that share of it."""
    crash = ",".join(f"{node}:{share * rounds_of(run)}" for node, share in deaths.items())
    return "--seed", run["seed"], "--crash", crash


@pytest.mark.parametrize("deaths", [{0: 0}, {0: 0.9}, {2: 0.8, 4: 0.81}, {1: 0.4, 3: 0.7}])
def test_survivors_take_over_the_rows_of_a_shared_file(folder, deaths):
    np.save("start.npy", START)
    job = ["kmeans", truth.write("rows.h5", X=ROWS), "-k", 8, "-o", "out.h5"]
    job += ["--init", "start.npy", "--shift", "off", "--simulate", 5, "--delay", 1]
    undisturbed = summary(*job)
    found = summary(*job, *rerun_flags(undisturbed, deaths))
    assert found["lost_ranks"] == list(deaths)
    assert found["inertia"] == pytest.approx(undisturbed["inertia"], 1e-9)
    assert (
        truth.read("out.h5", "labels") == truth.nearest(ROWS, truth.read("out.h5", "centroids"))
    ).all()


def test_private_rows_are_lost_with_their_node(folder):
    for rank, part in enumerate(np.split(ROWS, 3)):
        truth.write(f"{rank}.h5", X=part)
    job = "kmeans", "{rank}.h5", "-k", 4, "-o", "out.h5", "--simulate", 3, "--delay", 1
    status, out, _ = command(*job, *rerun_flags(summary(*job), {1: 0.75}))
    assert (status, "lost ranks 1: their rows are missing" in out) == (3, True)
    expected = truth.nearest(ROWS, truth.read("out.h5", "centroids"))
    expected[300:600] = -1
    assert (truth.read("out.h5", "labels") == expected).all()


def test_rows_in_memory_are_lost_with_their_node():
    undisturbed = GossipKMeans(4, network=Simulator(3, delay=1)).fit(ROWS).summary_
    network = Simulator(3, delay=1, crash={0: 0.75 * rounds_of(undisturbed)})
    with pytest.warns(UserWarning, match=r"rows of nodes \[0\] were lost"):
        model = GossipKMeans(4, network=network, random_state=undisturbed["seed"]).fit(ROWS)
    assert (model.labels_[:300] == -1).all()
    assert model.inertia_ == pytest.approx(truth.sse(ROWS[300:], model.cluster_centers_))


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"loss": 1}, "loss must be"),
        ({"delay": (5, 1)}, "delay must be"),
        ({"slow": {7: 2}}, "slow names node 7"),
        ({"crash": [1]}, "crash must be"),
        ({"crash": {0: 0, 1: 0}}, "every node crashed"),
        ({"partition": "label"}, "needs labels"),
    ],
)
def test_bad_networks(faults, cause):
    with pytest.raises(InputError, match=cause):
        GossipKMeans(network=Simulator(2, **faults)).fit(ROWS)


def test_faults_need_the_simulator():
    assert "add --simulate" in refusal("demo", "--loss", 0.1)
