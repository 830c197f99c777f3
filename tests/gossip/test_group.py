import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import on_nodes

from gossipml.gossip.circle import LONG
from gossipml.gossip.lowest import lowest_of_all
from gossipml.gossip.schedule import schedule_for
from gossipml.gossip.tracking import RunningTotal

sizes, seeds = st.integers(1, 40), st.integers(0, 2**32)


@given(sizes, seeds, st.sampled_from(["paced", "allreduce"]))
def test_every_node_gets_the_same_true_total(size, seed, protocol):
    terms = np.random.default_rng(seed).standard_cauchy((size, 2, 3))
    totals = on_nodes(size, lambda g: g.total(terms[g.place]), protocol=protocol, random_state=seed)
    assert all((total == totals[0]).all() for total in totals)
    assert (abs(totals[0] - terms.sum(0)) <= 2e-12 * abs(terms).sum(0)).all()


@given(sizes, seeds, st.integers(LONG, 2 * LONG))
def test_a_long_sum_travels_twice_and_needs_no_agreeing(size, seed, length):
    terms = np.random.default_rng(seed).normal(size=(size, length))

    async def program(gossip):
        return await gossip.total(terms[gossip.place]), gossip.node.bytes_sent

    totals, sent = zip(*on_nodes(size, program, random_state=seed), strict=True)
    assert all((total == totals[0]).all() for total in totals)
    np.testing.assert_allclose(totals[0], terms.sum(0), atol=1e-12)
    assert max(sent) <= 2 * terms[0].nbytes


def test_a_value_on_one_of_1000_nodes_is_averaged():
    estimates = on_nodes(1000, lambda g: g.estimate_total(np.array([g.place == 613], float)))
    np.testing.assert_allclose(estimates, 1, 2e-12)


@given(sizes, seeds)
def test_the_lowest_records_reach_every_node(size, seed):
    keys = np.random.default_rng(seed).integers(0, 20, size * 3)
    records = np.column_stack([keys, np.arange(size * 3), -keys]).astype(float)
    found = on_nodes(
        size, lambda g: lowest_of_all(g, records[g.place :: size], 5), random_state=seed
    )
    assert all((each == records[np.argsort(keys, kind="stable")[:5]]).all() for each in found)


@given(sizes, seeds)
def test_gather_lists_the_nodes_in_order(size, seed):
    tables = on_nodes(size, lambda g: g.gather(g.place**2), random_state=seed)
    assert all(table[:, 0].tolist() == [n * n for n in range(size)] for table in tables)


def test_a_running_total_catches_up_with_terms_that_settle():
    terms = np.random.default_rng(0).normal(size=(50, 4))

    async def follow(gossip):
        running = RunningTotal(gossip, 2, (4,))
        return [await running.estimate(terms[gossip.place] * min(step, 5)) for step in range(1, 40)]

    estimates = np.array(on_nodes(50, follow))
    assert abs(estimates[:, 0] - terms.sum(0)).max() > 1
    np.testing.assert_allclose(estimates[:, -1], np.tile(5 * terms.sum(0), (50, 1)), atol=1e-9)


@pytest.mark.parametrize("size", [3, 100, 1000])
def test_targets_depend_on_the_seed_and_pushes_stay_few(size):
    schedules = [schedule_for("random", range(size), seed) for seed in (1, 2)]
    first, second = ([links.targets[0] for links in schedule.rounds] for schedule in schedules)
    assert first != second
    assert all(schedule.n_mixing < 65 for schedule in schedules)
