"""What a node program may ask of the network. It knows neither MPI nor the simulator."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gossipml.arrays import Floats

Result = TypeVar("Result")

N_TAGS = 32000  # MPI promises tags up to 32767; the drivers keep the rest
MAX_OFFERS = 16


class Split(NamedTuple):
    computing: float
    communicating: float
    waiting: float


class Supervisor(Protocol):
    """What watches over a job, if anything does."""

    def state_changed(self) -> None: ...

    async def compare_paces(self, gossip: Any) -> None: ...


class Node(ABC):
    """One participant. Messages are float64 arrays; those of one sender and tag arrive in order."""

    communicator: Any = None  # MPI's, for parallel HDF5 alone
    supervisor: Supervisor | None = None
    outlives_members = False
    is_simulated = False
    cores = 1.0  # its share of those that it may run on
    memory_share = 1.0  # its process's, of the machine's
    shortest_spell = 0.0  # seconds of work that can be timed with confidence

    def __init__(self, rank: int, members: Sequence[int], threads: int) -> None:
        self.rank = rank
        self.n_nodes = len(members)  # at the start
        self.members = members  # those alive
        self.housemates: Sequence[int] = [rank]  # the members in this process
        # When a member dies, the program starts again on the others, and only this is kept.
        self.memory: dict[str, Any] = {}
        self.threads = threads
        self.messages_sent = 0
        self.bytes_sent = 0
        self._n_exchanges = 0

    def next_tag(self) -> int:
        """A tag for one exchange. All nodes make the same exchanges in the same order."""
        self._n_exchanges += 1
        return self._n_exchanges % N_TAGS

    @property
    def lost_ranks(self) -> list[int]:
        if len(self.members) == self.n_nodes:
            return []
        return sorted(set(range(self.n_nodes)).difference(self.members))

    def push(self, target: int, tag: int, payload: Floats, resend: bool = True) -> None:
        """Send without waiting. The payload is not copied, so it becomes read-only.

        Without `resend` a lossy network may drop it; `receive` then gives an empty array.
        """
        payload.setflags(write=False)
        self._count(payload)
        self._send(target, tag, payload, resend)

    def offer(self, target: int, tag: int, payload: Floats, resend: bool = True) -> bool:
        """Push, unless the last offer to that target, or too many in all, are unacknowledged.

        So nothing piles up for a node that has stopped.
        """
        unanswered = self._unanswered()
        if target in unanswered or len(unanswered) >= MAX_OFFERS:
            return False
        payload.setflags(write=False)
        self._count(payload)
        self._send(target, tag, payload, resend, True)
        return True

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        """Compute what all housemates would compute alike, and share it."""
        return compute()

    async def stop_clock(self) -> dict[str, float]:
        """End the part of the run that counts. A simulator reports its time and stops its faults."""
        return {}

    async def allreduce(self, values: NDArray[Any]) -> NDArray[Any]:
        """The centralized sum that gossip is measured against. It counts as one message."""
        self._count(values)
        return await self._allreduce(values)

    def _count(self, payload: Floats) -> None:
        self.messages_sent += 1
        self.bytes_sent += payload.nbytes

    @abstractmethod
    def _send(
        self, target: int, tag: int, payload: Floats, resend: bool, acknowledged: bool = False
    ) -> None: ...

    @abstractmethod
    def _unanswered(self) -> Collection[int]: ...

    @abstractmethod
    async def _allreduce(self, values: Floats) -> Floats: ...

    @abstractmethod
    def time_split(self) -> Split:
        """Three clocks, of which one runs at any moment. Only their differences mean anything."""

    @abstractmethod
    async def receive(self, source: int, tag: int) -> Floats:
        """The next such message, flat and read-only."""

    @abstractmethod
    async def arrivals(self, tag: int) -> list[Floats]:
        """The messages with this tag that are here by now, from anyone. It does not wait."""

    @abstractmethod
    def next_round(self) -> Awaitable[None]:
        """Let a moment pass: the pace of a loop that waits for nobody."""

    @abstractmethod
    async def pause(self, work: float = 0) -> None:
        """Let messages move, between the pieces of a long computation of `work` multiply-adds."""


Program = Callable[[Node], Coroutine[Any, Any, Result]]


class Network(Protocol):
    def run(
        self, program: Program[Result], threads: int | None = None, seed: int = 0
    ) -> list[Result]:
        """Run the program on every node; return the results of the nodes in this process.

        If it raises on any node, this raises in every process. The seed is for simulated faults.
        """


def pack(values: NDArray[Any]) -> Floats:
    """Any array's bytes as a payload."""
    payload = np.zeros(1 + (values.nbytes + 7) // 8)
    payload[0] = values.nbytes
    payload[1:].view(np.uint8)[: values.nbytes] = values.reshape(-1).view(np.uint8)
    return payload


def unpack(payload: Floats, kind: DTypeLike) -> NDArray[Any]:
    return payload[1:].view(np.uint8)[: int(payload[0])].view(kind)


def pack_json(value: Any) -> Floats:
    return pack(np.frombuffer(json.dumps(value).encode(), np.uint8))


def unpack_json(payload: Floats) -> Any:
    return json.loads(unpack(payload, np.uint8).tobytes())
