"""How many threads a rank may use."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def threads_per_rank(cores_of_ranks: Sequence[Iterable[int]] = ()) -> int:
    """OMP_NUM_THREADS, or else this rank's share of its cores among the ranks on this machine."""
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    users = Counter(core for cores in cores_of_ranks for core in cores)
    share = sum(1 / max(users[core], 1) for core in allowed_cores())
    return max(1, int(min(share, _container_quota() / max(len(cores_of_ranks), 1)) + 1e-9))


def _container_quota() -> float:
    with contextlib.suppress(OSError, ValueError):  # no cgroup v2, or the quota is "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(quota) / int(period)
    return math.inf


def limit_blas(threads: int) -> contextlib.AbstractContextManager[object]:
    """Keep BLAS from starting a thread per core in every rank, unless the user chose a number."""
    if any(name in os.environ for name in BLAS_VARIABLES):
        return contextlib.nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(threads, "blas")
