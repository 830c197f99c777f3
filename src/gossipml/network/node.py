"""What a node program may ask of the network. It knows neither MPI nor the simulator."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gossipml.arrays import Floats

Result = TypeVar("Result")

N_TAGS = 32000  # MPI promises tags up to 32767; the drivers keep the rest


class Node(ABC):
    """One participant. Messages are float64 arrays; those of one sender and tag arrive in order."""

    communicator: Any = None  # MPI's, for parallel HDF5 alone

    def __init__(self, rank: int, members: Sequence[int], threads: int) -> None:
        self.rank = rank
        self.members = members
        self.threads = threads
        self.messages_sent = 0
        self.bytes_sent = 0
        self._n_exchanges = 0

    def next_tag(self) -> int:
        """A tag for one exchange. All nodes make the same exchanges in the same order."""
        self._n_exchanges += 1
        return self._n_exchanges % N_TAGS

    def push(self, target: int, tag: int, payload: Floats) -> None:
        """Send without waiting. The payload is not copied, so it becomes read-only."""
        payload.setflags(write=False)
        self._count(payload)
        self._send(target, tag, payload)

    async def allreduce(self, values: Floats) -> Floats:
        """The centralized sum that gossip is measured against. It counts as one message."""
        self._count(values)
        return await self._allreduce(values)

    def _count(self, payload: Floats) -> None:
        self.messages_sent += 1
        self.bytes_sent += payload.nbytes

    @abstractmethod
    def _send(self, target: int, tag: int, payload: Floats) -> None: ...

    @abstractmethod
    async def _allreduce(self, values: Floats) -> Floats: ...

    @abstractmethod
    async def receive(self, source: int, tag: int) -> Floats:
        """The next such message, flat and read-only."""

    @abstractmethod
    async def pause(self) -> None:
        """Let messages move. Call it between the pieces of any long computation."""


Program = Callable[[Node], Coroutine[Any, Any, Result]]


class Network(Protocol):
    def run(self, program: Program[Result], threads: int | None = None) -> list[Result]:
        """Run the program on every node; return the results of the nodes in this process.

        If it raises on any node, this raises in every process.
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
