"""Flags made from the declared settings, and those that say where a job runs."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gossipml.errors import InputError
from gossipml.network.launcher import STATUS_FILE, launch
from gossipml.network.world import launched_size, mpi_world
from gossipml.settings import NetworkSettings, Rule, declared, gather

if TYPE_CHECKING:
    from gossipml.network.node import Network

LOCAL_RANKS = Rule("start N ranks on this machine", int, minimum=1, maximum=4096)


def add_command(
    commands: Any, name: str, summary: str, run: Callable[[argparse.Namespace], int | None]
) -> argparse.ArgumentParser:
    description = summary[0].upper() + summary[1:] + "."
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, allow_abbrev=False
    )
    parser.set_defaults(command=run)
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    return parser


def parser_of(rule: Rule) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = rule.kind(text)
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


def add_network(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "where to run (default: the ranks of mpirun or srun, or one process)"
    )
    where = group.add_mutually_exclusive_group()
    where.add_argument(
        "-n", dest="n_ranks", metavar="N", type=parser_of(LOCAL_RANKS), help=LOCAL_RANKS.help
    )
    add_settings(where, NetworkSettings)
    parser.set_defaults(n_nodes=None)


def network_from(flags: argparse.Namespace) -> "Network":
    """The network that the flags ask for. With -n, this runs the command on the ranks and exits."""
    wants_ranks = flags.n_ranks and STATUS_FILE not in os.environ
    if (wants_ranks or flags.n_nodes) and launched_size() > 1:
        flag = "-n" if wants_ranks else "--simulate"
        raise InputError(f"{flag} starts its own nodes: use it without mpirun or srun")
    if wants_ranks and flags.n_ranks > 1:
        # -P: a file in the working folder must not stand in for a module.
        sys.exit(launch(flags.n_ranks, [sys.executable, "-P", "-m", "gossipml", *flags.argv]))
    from gossipml.network.simulator import Simulator

    if flags.n_nodes:
        return gather(Simulator, flags)
    return mpi_world() or Simulator(1)
