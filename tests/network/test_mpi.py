"""Launches what needs several real ranks."""

import re
import sys
from pathlib import Path

import pytest
from running import TRANSPORTS, mpirun

pytestmark = pytest.mark.launches
RANKS = Path(__file__).parents[1] / "ranks"


def pytest_on_ranks(n_ranks, *selection, **variables):
    flags = ["--only-mpi", "-q", "-p", "no:cacheprovider", "--timeout=90"]
    done = mpirun(n_ranks, [sys.executable, "-m", "pytest", *flags, *selection], **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"[1-9]\d* passed", done.stdout)) == n_ranks, done.stdout


@pytest.mark.parametrize(("transport", "n_ranks"), [("shared memory", 4), ("tcp", 3)])
def test_the_suite_that_runs_on_ranks(transport, n_ranks):
    pytest_on_ranks(n_ranks, str(RANKS), "-k", "not gibibytes", **TRANSPORTS[transport])


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_message_over_2_gibibytes(large, transport):
    pytest_on_ranks(2, str(RANKS), "-k", "gibibytes", **TRANSPORTS[transport])
