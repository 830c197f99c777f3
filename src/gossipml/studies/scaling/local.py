"""Running a point on this machine."""

import json
import shlex
import subprocess
import sys
from typing import Any

from gossipml.studies.scaling.points import Point, Study


def run(study: Study, name: Point | str, arguments: list[str]) -> dict[str, Any] | None:
    """The summary of a gossipml command, in a process of its own; None if it fails."""
    with open(study.path(name, "log"), "w", errors="replace") as log:
        print(shlex.join(["gossipml", *arguments]), file=log, flush=True)
        program = [sys.executable, "-P", "-m", "gossipml", *arguments]
        done = subprocess.run(
            program, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True
        )
        if done.returncode not in (0, 2):
            print(f"exit status {done.returncode}", file=log)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def command(study: Study, point: Point) -> list[str]:
    return [
        "gossipml",
        *study.arguments(point.protocol, study.rows_of(point.n_ranks)),
        "-n",
        str(point.n_ranks),
    ]


def run_points(study: Study, points: list[Point], log: Any) -> None:
    for number, point in enumerate(points, 1):
        log(f"{number} of {len(points)}: {point}")
        if summary := run(study, point, command(study, point)[1:]):
            study.store(point, summary)
