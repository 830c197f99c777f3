"""How many threads a rank may use."""

import contextlib
import functools
import math
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
OUR_CHOICE = "GOSSIPML_SET_BLAS_THREADS"  # tells ranks that those were not set by the user


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def threads_per_rank(cores_of_ranks: Sequence[Iterable[int]] = ()) -> int:
    """OMP_NUM_THREADS, or else this rank's share of its cores among the ranks on this machine."""
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    return max(1, int(share_of_cores(cores_of_ranks)))


def share_of_cores(cores_of_ranks: Sequence[Iterable[int]] = ()) -> float:
    users = Counter(core for cores in cores_of_ranks for core in cores)
    share = sum(1 / max(users[core], 1) for core in allowed_cores())
    return min(share, _container_quota() / max(len(cores_of_ranks), 1)) + 1e-9


def _container_quota() -> float:
    with contextlib.suppress(OSError, ValueError):  # no cgroup v2, or the quota is "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(quota) / int(period)
    return math.inf


def _user_chose_blas_threads() -> bool:
    return OUR_CHOICE not in os.environ and any(name in os.environ for name in BLAS_VARIABLES)


def start_blas_small() -> None:
    """Before numpy loads, or each rank starts a thread per core. `limit_blas` raises the number."""
    if not _user_chose_blas_threads():
        os.environ.update(dict.fromkeys((*BLAS_VARIABLES[1:], OUR_CHOICE), "1"))


def limit_blas(threads: int) -> contextlib.AbstractContextManager[object]:
    """Give BLAS the rank's share of the cores, unless the user chose a number."""
    if _user_chose_blas_threads():
        return contextlib.nullcontext()
    return _blas_libraries("scipy.linalg" in sys.modules).limit(limits=threads)


@functools.cache  # finding them takes milliseconds; scipy brings one more
def _blas_libraries(with_scipy: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
