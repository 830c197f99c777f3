"""Parse the flags, run the command, and turn its outcome into an exit status."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import NoReturn

from gossipml import __version__
from gossipml.cli import (
    aggregate,
    convert,
    decompose,
    demo,
    doctor,
    kmeans,
    learn,
    predict,
    scale,
    studies,
)
from gossipml.errors import BAD_INPUT, FAILED, INTERRUPTED, STOPPED, InputError, PeerError, Stopped
from gossipml.network.cores import start_blas_small
from gossipml.network.launcher import hand_over
from gossipml.network.world import in_mpi_job, limit_shutdown, speaks

GRACE_SECONDS = 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and os.path.isfile(message.split()[-1]):
            message += "; to name several files, put the glob in quotes"
        raise InputError(f"{message} (see: {self.prog} --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gossipml", description="Decentralized machine learning on MPI, by gossip."
    )
    parser.add_argument("--version", action="version", version=f"gossipml {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for family in (
        kmeans,
        learn,
        decompose,
        predict,
        aggregate,
        convert,
        scale,
        studies,
        demo,
        doctor,
    ):
        family.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if "numpy" not in sys.modules:
        start_blas_small()
    limit_shutdown()
    return hand_over(_outcome(argv))


def _outcome(argv: list[str]) -> int:
    try:
        flags = (parser := build_parser()).parse_args(argv)
        flags.argv, flags.parser = argv, parser
        return flags.command(flags) or 0
    except InputError as error:
        return _fail(f"gossipml: error: {error}", BAD_INPUT)
    except PeerError as error:
        return _fail(f"gossipml: {error}", FAILED)
    except Stopped:
        saved = getattr(flags, "checkpoint", flags.output)
        return _fail(f"gossipml: stopped; the same command resumes from {saved}", STOPPED)
    except MemoryError as error:
        return _fail(f"gossipml: error: out of memory: {error}", FAILED)
    except KeyboardInterrupt:
        return _fail("gossipml: interrupted", INTERRUPTED)
    except Exception:
        return _fail(traceback.format_exc(), FAILED)


def _fail(message: str, status: int) -> int:
    """Every rank has the error; the first speaks for all."""
    if speaks():
        print(message.rstrip(), file=sys.stderr, flush=True)
    elif not in_mpi_job():
        # A launcher ends all ranks when one exits with an error. In an MPI job they leave together.
        time.sleep(GRACE_SECONDS)
    return status
