"""Flags made from the declared settings, and those that say where a job runs."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gossipml.errors import InputError
from gossipml.network import signals
from gossipml.network.launcher import launch
from gossipml.network.world import STATUS_FILE, launched_size, mpi_world
from gossipml.rules import Rule, declared, gather
from gossipml.settings.running import (
    InputSettings,
    PartitionSettings,
    RecoverySettings,
    SimulatorSettings,
)

if TYPE_CHECKING:
    from gossipml.network.node import Program, Result
    from gossipml.runs.reading import Sources

DATA_HELP = (
    "a file (HDF5, npy, npz, CSV, Parquet, svmlight, mtx, fvecs), file.h5:/dataset, a quoted glob, "
    "or shard-{rank}.h5 for private files"
)
SIMULATED = tuple(name for name, _, _ in declared(SimulatorSettings) if name != "n_nodes")
LOCAL_RANKS = Rule("start N ranks on this machine", int, minimum=1, maximum=4096)


class _BriefUsage(argparse.HelpFormatter):
    """Only what a command needs; its options follow anyway."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        super().add_usage(usage, [*needed, argparse.Action([], "options", "?")], [], prefix)


def add_command(
    commands: Any, name: str, summary: str, run: Callable[[argparse.Namespace], int | None]
) -> argparse.ArgumentParser:
    description = summary[0].upper() + summary[1:] + "."
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, allow_abbrev=False, formatter_class=_BriefUsage
    )
    parser.set_defaults(command=run)
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    return parser


def parser_of(rule: Rule) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = rule.parse(text)
        except ValueError:
            value = None
        if not rule.accepts(value):
            raise argparse.ArgumentTypeError(f"must be {rule.allowed()}, not {text!r}")
        return value

    return parse


def add_settings(
    parser: Any, kind: type, only: tuple[str, ...] = (), required: tuple[str, ...] = ()
) -> None:
    for name, default, rule in sorted(declared(kind), key=lambda entry: entry[0] not in required):
        if only and name not in only:
            continue
        flag = rule.flag or "--" + name.replace("_", "-")
        if rule.kind is bool:
            parser.add_argument(flag, dest=name, action="store_true", help=rule.help)
            continue
        shown = default is not None and name not in required and "default" not in rule.help
        parser.add_argument(
            flag,
            dest=name,
            type=parser_of(rule),
            default=default,
            required=name in required,
            metavar=rule.metavar or "|".join(rule.choices) or ("N" if rule.kind is int else "X"),
            help=rule.help + shown * " (default: %(default)s)",
        )


def add_input(
    parser: argparse.ArgumentParser, meaning: str = DATA_HELP, weights: bool = True
) -> None:
    parser.add_argument("data", metavar="DATA", help=meaning)
    parser.set_defaults(weights=None)
    group = parser.add_argument_group("input")
    if weights:
        group.add_argument(
            "--weights",
            metavar="DATA",
            help="one weight per row: a column of DATA, or named as DATA is",
        )
    add_settings(group, InputSettings)
    add_settings(group, PartitionSettings)
    group.add_argument("--labels", metavar="DATA", help="one label per row, for --partition")


def add_output(parser: argparse.ArgumentParser) -> None:
    meaning = "the result file; with {rank} in its name, one for each rank; /dev/null for none"
    parser.add_argument("-o", "--output", metavar="OUT.h5", required=True, help=meaning)


def sources_from(flags: argparse.Namespace) -> "Sources":
    from gossipml.runs.reading import Sources

    return Sources(
        flags.data,
        flags.weights,
        flags.labels,
        gather(PartitionSettings, flags),
        gather(InputSettings, flags),
    )


def add_network(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "where to run (default: the ranks of mpirun or srun, or one process)"
    )
    where = group.add_mutually_exclusive_group()
    where.add_argument(
        "-n", dest="n_ranks", metavar="N", type=parser_of(LOCAL_RANKS), help=LOCAL_RANKS.help
    )
    add_settings(where, SimulatorSettings, only=("n_nodes",))
    parser.set_defaults(n_nodes=None)
    add_settings(parser.add_argument_group("faults"), RecoverySettings)
    add_settings(
        parser.add_argument_group("the simulated network"), SimulatorSettings, only=SIMULATED
    )


def refuse_ranks() -> None:
    if launched_size() > 1:
        raise InputError("this command runs in one process: use it without mpirun or srun")


def run_job(flags: argparse.Namespace, program_for: "Callable[[int], Program[Result]]") -> "Result":
    """Run program_for(seed) where the flags say, and give the first result in this process.

    With -n, this starts the same command on the ranks and exits with their status.
    """
    wants_ranks = flags.n_ranks and STATUS_FILE not in os.environ
    if (wants_ranks or flags.n_nodes) and launched_size() > 1:
        flag = "-n" if wants_ranks else "--simulate"
        raise InputError(f"{flag} starts its own nodes: use it without mpirun or srun")
    simulated = {name: getattr(flags, name) for name in SIMULATED}
    for name, value in simulated.items():
        if not flags.n_nodes and value != getattr(SimulatorSettings, name):
            raise InputError(f"--{name} describes a simulated network: add --simulate N")
    if wants_ranks and flags.n_ranks > 1:
        # -P: a file in the working folder must not stand in for a module.
        program = [sys.executable, "-P", "-m", "gossipml", *flags.argv]
        sys.exit(launch(flags.n_ranks, program, bool(flags.checkpoint)))
    with signals.noting() if flags.checkpoint else contextlib.nullcontext():
        return _run_here(flags, program_for, simulated)


def _run_here(
    flags: argparse.Namespace,
    program_for: "Callable[[int], Program[Result]]",
    simulated: dict[str, Any],
) -> "Result":
    from gossipml.network.simulator import Simulator
    from gossipml.runs.start import seed_from
    from gossipml.runs.supervising import supervised

    network = (
        Simulator(n_nodes=flags.n_nodes, **simulated)
        if flags.n_nodes
        else mpi_world() or Simulator()
    )
    seed = seed_from(given := getattr(flags, "random_state", 0))
    program = supervised(program_for(seed), gather(RecoverySettings, flags), given is not None)
    return network.run(program, flags.n_threads, seed)[0]
