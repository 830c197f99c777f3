"""What ranks do between two attempts at a program, where MPI has ULFM: agree on who is left."""

import contextlib
from collections.abc import Sequence

from mpi4py import MPI

from gossipml.network.world import has_ulfm


def is_death(error: BaseException) -> bool:
    """A transfer from a rank that has just died can fail with any error class."""
    return has_ulfm() and isinstance(error, MPI.Exception)


def interrupt(communicators: Sequence[MPI.Intracomm]) -> None:
    """Make every call on these fail on every rank, so that none waits for one that has given up."""
    for communicator in communicators:
        with contextlib.suppress(MPI.Exception):
            communicator.Revoke()


def survivors(group: MPI.Intracomm) -> MPI.Intracomm:
    """A new communicator. Unlike `Dup`, this cannot fail."""
    return MPI.Intracomm(group.Shrink())


def agree(group: MPI.Intracomm, flags: int) -> tuple[MPI.Intracomm, int]:
    """The flags that all survivors have, and a communicator on which they agreed."""
    while True:
        try:
            return group, group.Agree(flags)
        except MPI.Exception as error:
            if error.Get_error_class() not in (MPI.ERR_PROC_FAILED, MPI.ERR_REVOKED):
                raise
            group = survivors(group)


def ranks_of(group: MPI.Intracomm, world: MPI.Intracomm) -> Sequence[int]:
    if group.size == world.size:
        return range(world.size)
    return tuple(group.Get_group().Translate_ranks(None, world.Get_group()))
