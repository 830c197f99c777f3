"""Runs a node program on MPI ranks. Importing this module starts MPI."""

import gc
import os
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from gossipml.arrays import Floats
from gossipml.errors import InputError, PeerError, Stopped
from gossipml.network import signals, surviving, world
from gossipml.network.cores import allowed_cores, limit_blas, share_of_cores, threads_per_rank
from gossipml.network.node import N_TAGS, Node, Program, Result, Split, pack_json, unpack_json

ALARM = N_TAGS  # the tag that says: a rank has failed, stop
SPIN_SECONDS = 0.002
NAP_PER_RANK = 1e-4  # of those that share a core: their polling must leave time for the work
ROUND_SECONDS = 1e-4
FALSE_ALARMS = 3  # new starts without a death, after which the error must be another
FINISHED, CLOSED = 1, 2  # the program has returned; all ranks have stopped and know of any failure
_abandoned: list[Any] = []  # buffers that a revoked request may still touch


class MpiNetwork:
    def __init__(self, communicator: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        self.communicator = communicator

    def run(
        self, program: Program[Result], threads: int | None = None, seed: int = 0
    ) -> list[Result]:
        node = MpiNode(self.communicator.rank, self.communicator.size)
        if not world.has_ulfm():
            attempt = _Attempt(node, self.communicator, range(node.n_nodes))
            attempt.run(program, threads)
            return attempt.outcome()
        group, sizes = self.communicator, list[int]()
        last_error: MPI.Exception | None = None
        while True:
            group = surviving.survivors(group)
            if sizes.count(group.size) == FALSE_ALARMS:
                raise PeerError("MPI keeps failing, though no rank has died") from last_error
            sizes.append(group.size)
            attempt = _Attempt(node, group, surviving.ranks_of(group, self.communicator))
            try:
                attempt.run(program, threads)
            except MPI.Exception as error:
                last_error = error.with_traceback(None)  # which would keep the old rows alive
                surviving.interrupt([group, *attempt.communicators])
                node.abandon()
            group, reached = surviving.agree(group, attempt.reached)
            world.speaker = surviving.ranks_of(group, MPI.COMM_WORLD)[0]
            if group.size < node.n_nodes:
                world.limit_shutdown()
            if reached:
                group.Free()
                return attempt.outcome()
            gc.collect()


class _Attempt:
    """One run of the program among some members, up to where all have stopped."""

    def __init__(self, node: "MpiNode", group: MPI.Intracomm, members: Sequence[int]) -> None:
        self.node, self.group, self.members = node, group, members
        self.communicators: list[MPI.Intracomm] = []
        self.reached = 0
        self._results: list[Any] = []
        self._failure: BaseException | None = None

    def run(self, program: Program[Any], threads: int | None) -> None:
        # Duplicates: our messages must never meet the user's, nor the collective of an
        # interrupted program those that close the run.
        for _ in range(2):
            self.communicators.append(self.group.Dup())
        node, (communicator, closing) = self.node, self.communicators
        cores = _cores_of_ranks_here(communicator)
        node.cores, node.memory_share = share_of_cores(cores), 1 / len(cores)
        node.restart(communicator, self.members, threads or threads_per_rank(cores))
        failure = None
        try:
            with limit_blas(node.threads):
                # An MpiNode waits in place, so one step runs the whole program.
                program(node).send(None)
            raise RuntimeError("a node program may await only its node")
        except StopIteration as done:
            self._results, self.reached = [done.value], FINISHED
        except _Alarm:
            pass
        except BaseException as error:
            if surviving.is_death(error):
                raise
            failure = error
            node.raise_alarm()
        node.drain(closing)
        self._failure = _common_failure(closing, failure, self.members)
        self.reached |= CLOSED

    def outcome(self) -> list[Any]:
        if self.reached & CLOSED:
            # After a failure a barrier may be left open on the first, and then it cannot be freed.
            for communicator in self.communicators[bool(self._failure) :]:
                communicator.Free()
        if self._failure:
            raise self._failure
        return self._results


def _cores_of_ranks_here(communicator: MPI.Intracomm) -> list[list[int]]:
    machine = communicator.Split_type(MPI.COMM_TYPE_SHARED)
    highest = np.array(max(allowed_cores()))
    machine.Allreduce(MPI.IN_PLACE, highest, MPI.MAX)
    masks = np.zeros((machine.size, highest + 1), np.uint8)
    masks[machine.rank, list(allowed_cores())] = 1
    machine.Allgather(MPI.IN_PLACE, masks)
    machine.Free()
    return [np.flatnonzero(mask).tolist() for mask in masks]


def _common_failure(
    communicator: MPI.Intracomm, failure: BaseException | None, members: Sequence[int]
) -> BaseException | None:
    """If any rank failed, every rank has an error: its own, or else that of the first to fail."""
    size, stopped = communicator.size, isinstance(failure, Stopped)
    first = np.array(size + 1 if failure is None else size if stopped else communicator.rank)
    communicator.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
    if first >= size:
        return Stopped() if first == size else None
    bad_input = isinstance(failure, InputError)
    text = str(failure) if bad_input else "".join(traceback.format_exception(failure))
    report = pack_json([bad_input, text])
    length = np.array(len(report))
    communicator.Bcast(length, int(first))
    report = np.resize(report, int(length))
    communicator.Bcast(report, int(first))
    if failure is not None and not stopped:
        return failure
    bad_input, text = unpack_json(report)
    return (
        InputError(text) if bad_input else PeerError(f"rank {members[int(first)]} failed:\n{text}")
    )


class _Alarm(BaseException):
    """Unwinds the program of a rank that is well itself."""


class MpiNode(Node):
    """Its rank is that at the start. After a death, the survivors' communicator numbers them anew."""

    shortest_spell = 0.2

    def __init__(self, rank: int, n_nodes: int) -> None:
        super().__init__(rank, range(n_nodes), 1)
        self._last_well = self._polled = 0.0
        self._communicating = self._waiting = 0.0
        self.outlives_members = world.has_ulfm()
        self._forget_messages()

    def restart(self, communicator: MPI.Intracomm, members: Sequence[int], threads: int) -> None:
        self._link, self.members, self.threads = communicator, members, threads
        self._places = {rank: place for place, rank in enumerate(members)}
        # MPI-IO has collectives of its own, in which a death would leave the others waiting.
        self.communicator = None if world.has_ulfm() else communicator
        self._n_exchanges = 0
        if self._last_well:
            self.memory["recovery seconds"] = time.perf_counter() - self._last_well

    def abandon(self) -> None:
        self._last_well = self._polled
        _abandoned.append((self._sending, self._offers, self._mailbox))
        self._forget_messages()

    def _forget_messages(self) -> None:
        self._sending: list[MPI.Request] = []  # a request keeps its buffer alive
        self._offers: dict[int, MPI.Request] = {}
        self._mailbox: dict[tuple[int, int], deque[tuple[MPI.Request, Floats]]] = {}
        self._status = MPI.Status()
        self._unmatched = 0  # sent minus received; adds up to 0 over the ranks when all has arrived
        self._alarmed = False
        self._stopping = False

    def _send(
        self,
        target: int,
        tag: int,
        payload: Floats,
        resend: bool = True,
        acknowledged: bool = False,
    ) -> None:
        started = time.perf_counter()
        if acknowledged:  # a synchronous send is done only when the target has taken it
            self._offers[target] = self._link.Issend(
                [payload, MPI.DOUBLE], self._places[target], tag
            )
        else:
            self._sending.append(self._link.Isend([payload, MPI.DOUBLE], self._places[target], tag))
        self._unmatched += 1
        self._communicating += time.perf_counter() - started

    def _unanswered(self) -> Collection[int]:
        self._offers = {target: sent for target, sent in self._offers.items() if not sent.Test()}
        return self._offers

    async def receive(self, source: int, tag: int) -> Floats:
        address = source, tag
        self._wait(lambda: address in self._mailbox)
        if not self._has_arrived(address):
            self._wait(lambda: self._has_arrived(address), on_its_way=True)
        return self._take(address)

    async def arrivals(self, tag: int) -> list[Floats]:
        self._poll()
        payloads = []
        for address in [address for address in self._mailbox if address[1] == tag]:
            while self._has_arrived(address):
                payloads.append(self._take(address))
        return payloads

    def _has_arrived(self, address: tuple[int, int]) -> bool:
        return address in self._mailbox and self._mailbox[address][0][0].Test()

    def _take(self, address: tuple[int, int]) -> Floats:
        _, payload = self._mailbox[address].popleft()
        if not self._mailbox[address]:
            del self._mailbox[address]
        payload.setflags(write=False)
        return payload

    async def _allreduce(self, values: Floats) -> Floats:
        # The blocking call is MPI's fastest, but deaf to an alarm, so all must have come first.
        self._wait(self._link.Ibarrier().Test)
        started, total = time.perf_counter(), np.empty(values.size, values.dtype)
        self._link.Allreduce(values, total)
        self._communicating += time.perf_counter() - started
        return total

    async def next_round(self) -> None:
        started = time.perf_counter()
        time.sleep(ROUND_SECONDS)
        self._waiting += time.perf_counter() - started
        self._poll()

    async def pause(self, work: float = 0) -> None:
        self._poll()

    def _poll(self) -> None:
        """Start receiving whatever has been sent here, and forget the sends that are done."""
        status, started, unmatched = self._status, time.perf_counter(), self._unmatched
        self._link.Iprobe()  # a probe looks before it makes progress, so one finds too little
        while (message := self._link.Improbe(status=status)) is not None:
            payload = np.empty(status.Get_count(MPI.DOUBLE))
            arrival = message.Irecv([payload, MPI.DOUBLE]), payload
            self._mailbox.setdefault((self.members[status.source], status.tag), deque()).append(
                arrival
            )
            self._unmatched -= 1
            if status.tag == ALARM:
                self._hear_alarm(stop=len(payload) > 0)
        self._polled = time.perf_counter()
        if self._unmatched != unmatched:
            self._communicating += self._polled - started
        if self._sending:
            self._sending = [request for request in self._sending if not request.Test()]
        if signals.received and not self._stopping:
            raise Stopped
        if self._alarmed and not self._stopping:
            raise _Alarm

    def _wait(self, done: Callable[[], Any], on_its_way: bool = False) -> None:
        started, communicated = time.perf_counter(), self._communicating
        longest_nap = max(0.001, NAP_PER_RANK / self.cores)
        self._poll()
        while not done():
            # Ranks may outnumber cores: let the one that we wait for run.
            waited = time.perf_counter() - started
            if waited < SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(longest_nap * min(5 * waited, 1))
            self._poll()
        idle = time.perf_counter() - started - (self._communicating - communicated)
        if on_its_way:
            self._communicating += idle
        else:
            self._waiting += idle

    def time_split(self) -> Split:
        computing = time.perf_counter() - self._communicating - self._waiting
        return Split(computing, self._communicating, self._waiting)

    def raise_alarm(self) -> None:
        """The first rank passes it on: if all failed and each told all, that would be N^2 messages."""
        self._alarm(self.members[0])

    def _alarm(self, rank: int) -> None:
        """An alarm that is not empty passes on a signal."""
        self._send(rank, ALARM, np.zeros(bool(signals.received) * 1))

    def _hear_alarm(self, stop: bool) -> None:
        if stop:
            signals.received.append(0)
        if self.rank == self.members[0] and not self._alarmed:
            for rank in self.members[1:]:
                self._alarm(rank)
        self._alarmed = True

    def drain(self, closing: MPI.Intracomm) -> None:
        """Wait until every rank has stopped and no message is in flight."""
        self._stopping = True
        self._wait(closing.Ibarrier().Test)
        self._alarmed = True  # so that nothing more is sent
        in_flight = np.ones(1, int)
        while in_flight[0]:
            in_flight[0] = self._unmatched
            self._wait(closing.Iallreduce(MPI.IN_PLACE, in_flight).Test)
        arrivals = [request for queue in self._mailbox.values() for request, _ in queue]
        MPI.Request.Waitall([*self._sending, *self._offers.values(), *arrivals])
