import os
import random
import secrets
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gossipml import kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

RANKS = Path(__file__).with_name("ranks")


def on_ranks(config):
    return config.getoption("--with-mpi") or config.getoption("--only-mpi")


def pytest_ignore_collect(collection_path, config):
    """Without a launcher pytest-mpi would skip these. network/test_mpi.py launches them instead."""
    return True if collection_path == RANKS and not on_ranks(config) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A rank that fails or skips alone would leave the others waiting."""
    report = yield
    if on_ranks(item.config) and item.get_closest_marker("mpi") and not report.passed:
        from mpi4py import MPI

        print(
            f"{item.nodeid} {report.outcome}:\n{report.longreprtext}",
            file=sys.__stderr__,
            flush=True,
        )
        MPI.COMM_WORLD.Abort(1)
    return report


@pytest.fixture(autouse=True)
def repeatable_seeds(monkeypatch):
    """A run without a seed draws one. In this process it draws the same ones every time."""
    draws = random.Random(int(os.environ.get("GOSSIPML_TEST_SEED", 0)))
    monkeypatch.setattr(secrets, "randbits", draws.getrandbits)


@pytest.fixture
def reference_data():
    if "GOSSIPML_REFERENCE_DATA" not in os.environ:
        pytest.skip("GOSSIPML_REFERENCE_DATA is not set")
    return Path(os.environ["GOSSIPML_REFERENCE_DATA"])


@pytest.fixture
def large():
    if "GOSSIPML_LARGE_TESTS" not in os.environ:
        pytest.skip("needs 6 GB of memory; set GOSSIPML_LARGE_TESTS=1")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=kernels.supported_variants())
def kernel(request, monkeypatch):
    """Each build that this processor runs."""
    monkeypatch.setenv("GOSSIPML_KERNEL", request.param)
    kernels.kernel.cache_clear()
    yield kernels.kernel()
    kernels.kernel.cache_clear()
