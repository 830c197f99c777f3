"""The `scale` command, and `jobs`, which writes out the SLURM scripts."""

import argparse
import importlib
import shlex
import sys
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import add_command, add_settings, refuse_ranks
from gossipml.errors import FAILED, InputError
from gossipml.rules import gather
from gossipml.settings.studies import ScaleSettings

if TYPE_CHECKING:
    from gossipml.studies.scaling.points import Point, Study

RUNNERS = {"local": "local", "slurm": "slurm", "simulator": "projection"}
REFUSAL = "gossipml: error: "


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "scale", "measure strong or weak scaling, and plot it", run_scale
    )
    parser.add_argument(
        "kind", choices=("strong", "weak"), help="the same rows in all, or the same rows a rank"
    )
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="(default: rows that each rank generates)"
    )
    parser.add_argument("--target", metavar="LABELS", help="DATA's labels, for --job learn")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help="points that are done there are skipped (default: scaling-strong or scaling-weak)",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    add_settings(parser, ScaleSettings)

    parser = add_command(commands, "jobs", "write out the scripts for SLURM", run_jobs)
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default="jobs", help="(default: %(default)s)"
    )


def run_jobs(flags: argparse.Namespace) -> None:
    from gossipml.studies.scaling.slurm import write_scripts

    files = write_scripts(flags.folder)
    lines = [
        f"wrote {report.counted(len(files), 'script')} to {flags.folder}; put your site's details in site.sh"
    ]
    report.conclude({"files": files}, lines, flags.json)


def _cause(study: "Study", point: "Point") -> str:
    log = study.path(point, "log")
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return next(
        (line for line in lines if line.startswith(REFUSAL)),
        lines[-1] if lines else "it left no log",
    )


def run_scale(flags: argparse.Namespace) -> int:
    refuse_ranks()
    from gossipml.studies.scaling.points import Study

    flags.output = flags.output or f"scaling-{flags.kind}"
    study = Study(flags.kind, gather(ScaleSettings, flags), flags.data, flags.target, flags.output)
    runner = importlib.import_module(f"gossipml.studies.scaling.{RUNNERS[flags.on]}")
    study.refuse_other_study()
    left = [point for point in study.points() if not study.summary(point)]
    # Each point's flags are checked now, and not after its wait in the queue.
    for protocol in flags.protocols:
        flags.parser.parse_args(study.arguments(protocol, study.rows))
    if flags.dry_run:
        commands = [runner.command(study, point) for point in left]
        report.conclude({"commands": commands}, list(map(shlex.join, commands)), flags.json)
        return 0
    study.begin()
    if left:
        runner.run_points(study, left, lambda line: print(line, file=sys.stderr, flush=True))
    return _conclude(study, len(study.points()) - len(left), flags.json)


def _conclude(study: "Study", n_skipped: int, as_json: bool) -> int:
    from gossipml.studies.scaling import report as findings

    failed = {
        str(point): _cause(study, point) for point in study.points() if not study.summary(point)
    }
    lines = [
        f"failed: {point}: {cause} (see {study.path(point, 'log')})"
        for point, cause in failed.items()
    ]
    files, table = [], findings.rows_of(study)
    if table:
        files = findings.write(study, table)
        lines = [*findings.lines_of(study, table), *lines, f"wrote {', '.join(files)}"]
    else:
        study.abandon()
        if (cause := next(iter(failed.values()))).startswith(REFUSAL):
            raise InputError(cause.removeprefix(REFUSAL))
    report.conclude(
        {"points": table, "skipped": n_skipped, "failed": failed, "files": files}, lines, as_json
    )
    return FAILED if failed else 0
