"""The `doctor` command: what this installation has, what is wrong, and how to mend it."""

import argparse
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from gossipml import __version__
from gossipml.cli import report
from gossipml.cli.flags import add_command
from gossipml.errors import InputError
from gossipml.network.cores import allowed_cores, threads_per_rank
from gossipml.network.launcher import (
    SESSION_BASE,
    launch_command,
    launcher_of,
    loaded_library,
    session_folder,
)
from gossipml.network.world import launched_size, mpi_world

TRIAL_SECONDS = 60
TRIAL = "from gossipml.network.world import mpi_world; import h5py; assert mpi_world()"


class Finding(NamedTuple):
    status: str  # ok, note or problem
    topic: str
    text: str


def add_commands(commands: Any) -> None:
    add_command(commands, "doctor", "check MPI, HDF5, the kernel and the threads", run)


def run(flags: argparse.Namespace) -> int:
    findings = [Finding("ok", "gossipml", f"{__version__} on Python {platform.python_version()}")]
    for topic, check in ("kernel", _kernel), ("mpi", _mpi), ("hdf5", _hdf5), ("threads", _threads):
        try:
            findings.extend(check())
        except InputError as error:
            findings.append(Finding("problem", topic, str(error)))
    summary = {topic: {"status": status, "text": text} for status, topic, text in findings}
    lines = [f"{status:8}{topic:10}{text}" for status, topic, text in findings]
    report.conclude(summary, lines, flags.json)
    return int(any(finding.status == "problem" for finding in findings))


def _kernel() -> Iterator[Finding]:
    from gossipml.kernels import kernel, supported_variants, variant

    kernel()
    if variant() == supported_variants()[0]:
        yield Finding("ok", "kernel", f"{variant()}, the fastest that this processor runs")
    else:
        yield Finding("note", "kernel", f"{variant()}; unset GOSSIPML_KERNEL for a faster one")


def _mpi() -> Iterator[Finding]:
    if launched_size() > 1:
        mpi_world()
        yield Finding("ok", "mpi", "the launcher's processes form one MPI job")
        return
    library = loaded_library()
    yield Finding("ok", "mpi", f"{library.name} {library.version}")
    if library.has_ulfm:
        yield Finding("ok", "faults", "ULFM is there, so a job outlives dead ranks")
    else:
        yield Finding("note", "faults", "a dead rank ends the job: use --checkpoint, or Open MPI 5")
    launcher = launcher_of(library)
    command, environment = launch_command(2, [sys.executable, "-c", TRIAL])
    try:
        with session_folder() as folder:
            environment.setdefault(SESSION_BASE, folder)
            trial = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=TRIAL_SECONDS
            )
        failure = trial.returncode and (trial.stderr.strip("-\n") or "no message")[-400:]
    except subprocess.TimeoutExpired:
        failure = f"no answer in {TRIAL_SECONDS} s"
    if failure:
        yield Finding("problem", "launcher", f"{launcher} could not run 2 ranks: {failure}")
    else:
        yield Finding("ok", "launcher", f"{launcher} ran 2 ranks")
    on_path = shutil.which("mpirun")
    if not on_path or not library.owns(on_path):
        fault = f"{on_path} belongs to another MPI" if on_path else "not on PATH"
        yield Finding("problem" if on_path else "note", "mpirun", f"{fault}; use -n, or {launcher}")


def _hdf5() -> Iterator[Finding]:
    import h5py

    versions = f"h5py {h5py.__version__}, HDF5 {h5py.version.hdf5_version}"
    if h5py.get_config().mpi:
        yield Finding("ok", "hdf5", f"{versions}, parallel")
    else:
        remedy = "results are the same, but one rank writes all labels; environment.yml has parallel HDF5"
        yield Finding("note", "hdf5", f"{versions}, serial: {remedy}")


def _threads() -> Iterator[Finding]:
    cores, threads = len(allowed_cores()), threads_per_rank()
    text = f"{report.counted(threads, 'thread')} for one process on {report.counted(cores, 'core')}"
    if threads > cores:
        yield Finding("problem", "threads", f"{text}; lower or unset OMP_NUM_THREADS")
    else:
        yield Finding("ok", "threads", f"{text}; ranks on one machine share them")
