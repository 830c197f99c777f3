"""Running each point as a SLURM job of its own size, through the scripts in `jobs`."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import gossipml
from gossipml.data import results
from gossipml.errors import InputError, Stopped
from gossipml.network import signals
from gossipml.studies.scaling.points import Point, Study

SCRIPTS = Path(gossipml.__file__).with_name("jobs")
FIRST_WAIT, LONGEST_WAIT = 1, 30  # seconds between two questions to the controller
# SLURM may queue a job that can never start.
HOPELESS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|\w+Max\w+PerJob(Limit)?"
)


def write_scripts(folder: str) -> list[str]:
    """One that is there stays, since the user may have edited it."""
    results.make_folder(folder)
    written = []
    for script in sorted(SCRIPTS.iterdir()):
        if not (path := Path(folder, script.name)).exists():
            with results.replacing(str(path)) as draft:
                shutil.copyfile(script, draft)
                os.chmod(draft, os.stat(draft).st_mode | 0o111 * (script.name == "submit"))
            written.append(str(path))
    return written


def _scripts() -> Path:
    folder = Path(
        os.environ.get("GOSSIPML_JOBS")
        or ("jobs" if Path("jobs/point.sbatch").exists() else SCRIPTS)
    )
    if not (folder / "point.sbatch").exists():
        raise InputError(
            f"GOSSIPML_JOBS is {folder}, which has no point.sbatch; `gossipml jobs` writes the scripts"
        )
    return folder.absolute()


def _as_pattern(path: Path) -> str:
    """sbatch replaces %j and the like in a log's name, unless that has a backslash."""
    return str(path).replace(*(("\\", "\\\\") if "\\" in str(path) else ("%", "%%")))


def command(study: Study, point: Point) -> list[str]:
    return [
        "bash",
        str(_scripts() / "submit"),
        "--parsable",
        f"--ntasks={point.n_ranks}",
        f"--cpus-per-task={study.settings.threads}",
        f"--output={_as_pattern(study.path(point, 'log'))}",
        str(_scripts() / "point.sbatch"),
        str(study.path(point, "json")),
        *study.arguments(point.protocol, study.rows_of(point.n_ranks)),
    ]


def _ask(arguments: list[str]) -> "subprocess.CompletedProcess[str]":
    # A job that this one submits must not take this one's size or binding for its own.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SLURM_") or name == "SLURM_CONF"
    }
    return subprocess.run(
        arguments, env=inherited, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def _queued() -> dict[str, str] | None:
    """The user's jobs, and why each waits. None if the controller did not answer."""
    answer = _ask(["squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%A %r"])
    return (
        None
        if answer.returncode
        else {
            job: reason
            for job, _, reason in (line.partition(" ") for line in answer.stdout.splitlines())
        }
    )


def _submit(study: Study, point: Point, queued: dict[str, str]) -> str:
    """Its job's number; empty if there is none. One that an earlier call submitted may still be queued."""
    note = study.path(point, "job")
    if note.exists() and note.read_text() in queued:
        return note.read_text()
    if study.summary(point):
        return ""
    answer = _ask(command(study, point))
    if answer.returncode:
        study.path(point, "log").write_text(answer.stderr)
    note.write_text(job := answer.stdout.strip().rpartition("\n")[2].partition(";")[0])
    return job


def _sleep(seconds: float) -> None:
    due = time.monotonic() + seconds
    while not signals.received and time.monotonic() < due:
        time.sleep(0.1)
    if signals.received:
        raise Stopped


def run_points(study: Study, points: list[Point], log: Any) -> None:
    if not shutil.which("sbatch") or (queued := _queued()) is None:
        raise InputError("SLURM does not answer here: use --on local or --on simulator")
    with signals.noting():
        waiting = {job: point for point in points if (job := _submit(study, point, queued))}
        wait, n_told = float(FIRST_WAIT), 0
        while waiting:
            if len(waiting) != n_told:
                log(f"waiting for {(n_told := len(waiting))} of {len(points)} jobs")
            _sleep(wait := min(1.1 * wait, LONGEST_WAIT))
            if (queued := _queued()) is None:
                continue
            waiting = {job: point for job, point in waiting.items() if job in queued}
            for job in [job for job in waiting if HOPELESS.fullmatch(queued[job])]:
                _ask(["scancel", job])
                study.path(waiting.pop(job), "log").write_text(
                    f"SLURM can never start it: {queued[job]}\n"
                )
