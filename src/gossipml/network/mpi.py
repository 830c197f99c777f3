"""Runs a node program on MPI ranks. Importing this module starts MPI."""

import os
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from mpi4py import MPI

from gossipml.arrays import Floats
from gossipml.errors import InputError, PeerError
from gossipml.network.cores import allowed_cores, limit_blas, threads_per_rank
from gossipml.network.node import N_TAGS, Node, Program, Result, pack_json, unpack_json

ALARM = N_TAGS  # the tag that says: a rank has failed, stop
SPIN_SECONDS = 0.002
ROUND_SECONDS = 1e-4


class MpiNetwork:
    def __init__(self, communicator: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        self.communicator = communicator

    def run(
        self, program: Program[Result], threads: int | None = None, seed: int = 0
    ) -> list[Result]:
        # Duplicates: our messages must never meet the user's, nor the collective of an
        # interrupted program those that close the run.
        communicator, closing = self.communicator.Dup(), self.communicator.Dup()
        own_threads = _share_of_cores(communicator)
        node = MpiNode(communicator, threads or own_threads)
        failure: BaseException | None = None
        try:
            with limit_blas(node.threads):
                # An MpiNode waits in place, so one step runs the whole program.
                program(node).send(None)
            raise RuntimeError("a node program may await only its node")
        except StopIteration as done:
            results = [done.value]
        except _Alarm:
            results = []
        except BaseException as error:
            failure = error
            node.raise_alarm()
        node.drain(closing)
        try:
            _raise_on_all(closing, failure)
        finally:
            closing.Free()
        # After a failure a barrier may be left open on it, and then it cannot be freed.
        communicator.Free()
        return results


def _share_of_cores(communicator: MPI.Intracomm) -> int:
    machine = communicator.Split_type(MPI.COMM_TYPE_SHARED)
    highest = np.array(max(allowed_cores()))
    machine.Allreduce(MPI.IN_PLACE, highest, MPI.MAX)
    masks = np.zeros((machine.size, highest + 1), np.uint8)
    masks[machine.rank, list(allowed_cores())] = 1
    machine.Allgather(MPI.IN_PLACE, masks)
    machine.Free()
    return threads_per_rank([np.flatnonzero(mask).tolist() for mask in masks])


def _raise_on_all(communicator: MPI.Intracomm, failure: BaseException | None) -> None:
    """If any rank failed, every rank raises: its own error, or else that of the first to fail."""
    first = np.array(communicator.size if failure is None else communicator.rank)
    communicator.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
    if first == communicator.size:
        return
    bad_input = isinstance(failure, InputError)
    text = str(failure) if bad_input else "".join(traceback.format_exception(failure))
    report = pack_json([bad_input, text])
    length = np.array(len(report))
    communicator.Bcast(length, int(first))
    report = np.resize(report, int(length))
    communicator.Bcast(report, int(first))
    if failure is not None:
        raise failure
    bad_input, text = unpack_json(report)
    raise InputError(text) if bad_input else PeerError(f"rank {first} failed:\n{text}")


class _Alarm(BaseException):
    """Unwinds the program of a rank that is well itself."""


class MpiNode(Node):
    def __init__(self, communicator: MPI.Intracomm, threads: int) -> None:
        super().__init__(communicator.rank, range(communicator.size), threads)
        self.communicator = communicator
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
        if acknowledged:  # a synchronous send is done only when the target has taken it
            self._offers[target] = self.communicator.Issend([payload, MPI.DOUBLE], target, tag)
        else:
            self._sending.append(self.communicator.Isend([payload, MPI.DOUBLE], target, tag))
        self._unmatched += 1

    def _unanswered(self) -> Collection[int]:
        self._offers = {target: sent for target, sent in self._offers.items() if not sent.Test()}
        return self._offers

    async def receive(self, source: int, tag: int) -> Floats:
        address = source, tag
        self._wait(lambda: self._has_arrived(address))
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
        self._wait(self.communicator.Ibarrier().Test)
        total = np.empty(values.size, values.dtype)
        self.communicator.Allreduce(values, total)
        return total

    async def next_round(self) -> None:
        time.sleep(ROUND_SECONDS)
        self._poll()

    async def pause(self, work: float = 0) -> None:
        self._poll()

    def _poll(self) -> None:
        """Start receiving whatever has been sent here, and forget the sends that are done."""
        status = self._status
        self.communicator.Iprobe()  # a probe looks before it makes progress, so one finds too little
        while (message := self.communicator.Improbe(status=status)) is not None:
            payload = np.empty(status.Get_count(MPI.DOUBLE))
            arrival = message.Irecv([payload, MPI.DOUBLE]), payload
            self._mailbox.setdefault((status.source, status.tag), deque()).append(arrival)
            self._unmatched -= 1
            if status.tag == ALARM:
                self._hear_alarm()
        if self._sending:
            self._sending = [request for request in self._sending if not request.Test()]
        if self._alarmed and not self._stopping:
            raise _Alarm

    def _wait(self, done: Callable[[], Any]) -> None:
        started = time.perf_counter()
        self._poll()
        while not done():
            # Ranks may outnumber cores: let the one that we wait for run.
            waited = time.perf_counter() - started
            if waited < SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited / 200, 0.001))
            self._poll()

    def raise_alarm(self) -> None:
        """The first rank passes it on: if all failed and each told all, that would be N^2 messages."""
        self._send(self.members[0], ALARM, np.empty(0))

    def _hear_alarm(self) -> None:
        if self.rank == self.members[0] and not self._alarmed:
            for rank in self.members[1:]:
                self._send(rank, ALARM, np.empty(0))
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
