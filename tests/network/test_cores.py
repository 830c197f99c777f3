import pytest

from gossipml.network import cores


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "allowed_cores", lambda: set(range(8)))
    monkeypatch.setattr(cores, "_container_quota", lambda: 64)


@pytest.mark.parametrize(
    ("ranks", "threads"),
    [
        ([], 8),
        ([range(8), range(8, 16)], 8),
        ([range(8)] * 2, 4),
        ([range(8)] * 3, 2),
        ([range(8)] * 20, 1),
    ],
    ids=["alone", "a socket each", "unbound pair", "unbound three", "oversubscribed"],
)
def test_ranks_share_the_cores(ranks, threads):
    assert cores.threads_per_rank(ranks) == threads


def test_a_container_quota_caps_the_threads(monkeypatch):
    monkeypatch.setattr(cores, "_container_quota", lambda: 4)
    assert cores.threads_per_rank([range(8)] * 2) == 2


def test_the_user_has_the_last_word(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "11")
    assert cores.threads_per_rank([range(8)] * 2) == 11
