"""How much more memory a rank may take."""

import contextlib
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 1 and 2: the folder, the limit's file, and what is used and cannot be dropped as a cache can.
_CGROUP_FILES = {
    "memory": ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
    "": ("", "memory.max", ("anon", "shmem")),
}


def _left_in_cgroups() -> Iterator[int]:
    """A limit may be on any group above this one. A container sees its own at the top."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller in _CGROUP_FILES:
            mount, limit, kinds = _CGROUP_FILES[controller]
            group = Path(own.lstrip("/"))
            for folder in (CGROUPS / mount / each for each in (group, *group.parents)):
                with contextlib.suppress(OSError, ValueError):  # not mounted, or the limit is "max"
                    most = int((folder / limit).read_text())
                    used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield most - sum(int(used.get(kind, 0)) for kind in kinds)


def _allotted_by_slurm(share: float) -> float:
    """SLURM may enforce this by watching, without a cgroup. It gives megabytes, and 0 for all."""

    def number(name: str) -> int:
        return int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0

    on_node = number("MEM_PER_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE")
    return on_node * 2**20 * share or math.inf


def spare_bytes(share: float, budget: float | None = None) -> float:
    """For this process, which has that share of its machine, and may hold `budget` in all."""
    own = psutil.Process().memory_info()
    addressable, _ = resource.getrlimit(resource.RLIMIT_AS)
    return min(
        0.9 * share * min(psutil.virtual_memory().available, *_left_in_cgroups(), math.inf),
        _allotted_by_slurm(share) - own.rss,
        max(budget - own.rss, budget / 2)
        if budget
        else math.inf,  # a small one cannot cover Python
        # Each thread and each BLAS reserves addresses that it never fills.
        math.inf if addressable == resource.RLIM_INFINITY else (addressable - own.vms) / 2,
    )
