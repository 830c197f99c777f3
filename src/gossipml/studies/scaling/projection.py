"""Points from the simulator's clock, with constants measured on this machine.

The job itself runs on the simulated nodes, so its messages are the real ones. Only its rows are stand-ins:
each node has a few, and is as much slower as it has fewer.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from gossipml.studies.scaling import local
from gossipml.studies.scaling.points import LOCAL_ROWS, Point, Study

TIMED_ROWS, TIMED_NODES, TIMINGS = 250_000, (2, 32), 3
FEWEST_STAND_INS = 256
TRIAL_SPEED = 1e9
PARTS = "compute_seconds", "communication_seconds", "wait_seconds"


class Constants(NamedTuple):
    speed: float  # modelled multiply-adds a second
    overhead: float  # seconds to make, send and add one message, beside its time on the wire
    fixed: float  # seconds that a rank spends on a run, however few its rows and partners


def _stand_ins(study: Study, rows_per_node: int, n_nodes: int) -> tuple[int, int]:
    """Rows for each node, and the local rows that give learning as many rounds as on all the rows."""
    most = max(1, int(min(rows_per_node, study.n_stored / n_nodes)))
    few, n_rounds = (
        min(max(FEWEST_STAND_INS, study.k), most),
        max(1, round(rows_per_node / LOCAL_ROWS)),
    )
    if study.settings.job != "learn":
        return few, LOCAL_ROWS
    local_rows = max(1, few // n_rounds)
    return local_rows * n_rounds, local_rows


def _arguments(
    study: Study, protocol: str, n_nodes: int, rows: int, local_rows: int, speed: float
) -> list[str]:
    return [
        *study.arguments(protocol, n_nodes * rows, local_rows),
        "--simulate",
        str(n_nodes),
        "--speed",
        repr(speed),
    ]


def measure(study: Study) -> Constants | None:
    """Three runs give three equations: real seconds a node = work / speed + messages x overhead + fixed."""
    timed_rows = int(min(TIMED_ROWS, study.rows, study.n_stored))
    trials = [
        (1, timed_rows, LOCAL_ROWS),
        *((n, *_stand_ins(study, timed_rows, n)) for n in TIMED_NODES),
    ]
    terms, seconds = [], []
    for n_nodes, rows, local_rows in trials:
        arguments = _arguments(study, "paced", n_nodes, rows, local_rows, TRIAL_SPEED)
        runs = [
            summary for _ in range(TIMINGS) if (summary := local.run(study, "constants", arguments))
        ]
        if len(runs) < TIMINGS:
            return None
        terms.append([runs[0]["compute_seconds"], runs[0]["messages_per_rank"], 1])
        seconds.append(np.median([run["fit_seconds"] for run in runs]) / n_nodes)
    slowness, overhead, fixed = nnls(
        np.array(terms) / np.array(seconds)[:, None], np.ones(len(terms))
    )[0].tolist()
    return Constants(TRIAL_SPEED / max(slowness, 1e-9), overhead, fixed)


def constants_of(study: Study) -> Constants | None:
    return Constants(**found) if (found := study.summary("constants")) else None


def command(study: Study, point: Point) -> list[str]:
    """Before the constants are measured, with made-up ones."""
    speed, overhead, _ = constants_of(study) or Constants(1e11, 0, 0)
    rows_per_node = study.rows_of(point.n_ranks) / point.n_ranks
    rows, local_rows = _stand_ins(study, math.ceil(rows_per_node), point.n_ranks)
    arguments = _arguments(
        study, point.protocol, point.n_ranks, rows, local_rows, speed * rows / rows_per_node
    )
    return ["gossipml", *arguments, "--overhead", repr(overhead)]


def run_points(study: Study, points: list[Point], log: Any) -> None:
    if not (constants := constants_of(study)):
        log("measuring this machine")
        if not (constants := measure(study)):
            for point in points:
                study.path(point, "log").write_bytes(study.path("constants", "log").read_bytes())
            return
        study.store("constants", constants._asdict())
    for number, point in enumerate(points, 1):
        log(f"{number} of {len(points)}: {point}")
        if summary := local.run(study, point, command(study, point)[1:]):
            summary["imbalance"] = 1 + (summary["imbalance"] - 1) / (
                1 + constants.fixed / summary["compute_seconds"]
            )
            summary["compute_seconds"] += constants.fixed
            seconds, n_rows = sum(summary[part] for part in PARTS), study.rows_of(point.n_ranks)
            study.store(
                point, summary | {"fit_seconds": seconds, "read_seconds": None, "n_rows": n_rows}
            )
