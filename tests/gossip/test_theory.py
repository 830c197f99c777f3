import numpy as np
import pytest
from running import refusal, summary

from gossipml.gossip import theory

APPENDIX_B = {
    10: [37, 49, 64, 74, 101],
    30: [184, 223, 271, 301, 387],
    60: [459, 537, 634, 694, 867],
    100: [872, 1003, 1165, 1265, 1554],
    140: [1319, 1502, 1728, 1869, 2274],
}


@pytest.mark.parametrize("n_nodes", APPENDIX_B)
def test_the_table_of_appendix_b(n_nodes):
    found = [theory.diffusion_time(n_nodes, delta) for delta in (0.2, 0.5, 0.8, 0.9, 0.99)]
    assert found == APPENDIX_B[n_nodes]


def test_two_nodes_by_hand():
    np.testing.assert_allclose(theory.diffusion_chances(2, 0.9), 1 - 0.5 ** np.arange(5))


@pytest.mark.parametrize(("n_nodes", "pushes"), [(10, 215), (50, 1649), (100, 3724), (1000, 50507)])
def test_the_command_gives_the_theorem_and_the_need(n_nodes, pushes):
    found = summary("bound", "--nodes", n_nodes, "--delta", 0.9, "--dim", 128, "--epsilon", 1e-3)
    assert found["messages"] == pushes
    assert np.log2(n_nodes) < found["messages_paced"] < found["messages_needed"] < pushes / 5


@pytest.mark.parametrize(
    "flags", ["--nodes 1", "--nodes 9 --delta 1", "--nodes 9 --epsilon 0", "--nodes 99999"]
)
def test_out_of_range(flags):
    assert "must be" in refusal("bound", *flags.split())
