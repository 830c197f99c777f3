"""Running contenders in processes of their own, so that none inherits another's threads or caches."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gossipml.network.cores import allowed_cores
from gossipml.network.launcher import launch_command

CORES = len(allowed_cores())
SCRATCH = tempfile.TemporaryDirectory()
PEAK_MEMORY = """
import sys
from gossipml.cli.main import main
main(sys.argv[1:])
print("peak", open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
"""


def run(program, n_ranks):
    program, environment = list(map(str, program)), dict(os.environ)
    if n_ranks > 1:
        program, environment = launch_command(n_ranks, program)
        environment["OPENBLAS_NUM_THREADS"] = "1"
    done = subprocess.run(program, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(program)} failed:\n{done.stderr}")
    return done.stdout


def gossipml(*arguments):
    """The summary of a command."""
    return json.loads(run([sys.executable, "-m", "gossipml", *arguments, "--json"], 1))


def peak_megabytes(arguments, n_ranks):
    printed = run([sys.executable, "-c", PEAK_MEMORY, *arguments], n_ranks).splitlines()
    return max(int(line.split()[1]) for line in printed if line.startswith("peak")) * 1024 / 1e6


def take_turns(script, ranks_of_tools, arguments, repeats):
    """What `script TOOL ARGUMENTS` prints as JSON for each tool, with the median of its seconds."""
    runs = {tool: [] for tool in ranks_of_tools}
    for _ in range(repeats):
        for tool, n_ranks in ranks_of_tools.items():
            program = [sys.executable, Path(__file__).with_name(script), tool, *arguments]
            runs[tool].append(json.loads(run(program, n_ranks).splitlines()[-1]))
    return {
        tool: found[-1] | {"seconds": statistics.median(each["seconds"] for each in found)}
        for tool, found in runs.items()
    }


class Ranks:
    """In a contender's process: its share of the rows, and a clock that all ranks start and stop."""

    def __init__(self):
        self.rank, self.size, self._barrier = 0, 1, lambda: None
        if "OMPI_COMM_WORLD_SIZE" in os.environ or "PMI_SIZE" in os.environ:
            from mpi4py.MPI import COMM_WORLD

            self.rank, self.size, self._barrier = (
                COMM_WORLD.rank,
                COMM_WORLD.size,
                COMM_WORLD.Barrier,
            )

    def share(self, rows):
        return rows[
            rows.shape[0] * self.rank // self.size : rows.shape[0] * (self.rank + 1) // self.size
        ]

    def timed(self, work):
        self._barrier()
        started = time.perf_counter()
        result = work()
        self._barrier()
        return result, time.perf_counter() - started

    def report(self, **figures):
        if self.rank == 0:
            print(json.dumps(figures))
