"""The simulated wires: how long a message takes, and what is lost on the way."""

import bisect
import math
import random

from gossipml.settings.running import SimulatorSettings

CHURN_CYCLE = 100  # mean rounds from one spell offline to the next


class Presence:
    """When one node is online. Spells are drawn as time reaches them."""

    def __init__(self, settings: SimulatorSettings, rng: random.Random) -> None:
        cycle = CHURN_CYCLE * settings.period
        self._mean_lengths = cycle * (1 - settings.churn), cycle * settings.churn
        self._rng = rng
        # Online until the first switch, offline until the second, and so on.
        self._switches = [0.0] if rng.random() < settings.churn else []

    def online_from(self, time: float) -> float:
        switches = self._switches
        while not switches or switches[-1] <= time:
            length = self._rng.expovariate(1 / self._mean_lengths[len(switches) % 2])
            switches.append(length + (switches[-1] if switches else 0))
        spell = bisect.bisect_right(switches, time)
        return switches[spell] if spell % 2 else time


class Links:
    """Like MPI's transport, it resends what is lost until an acknowledgement gets back."""

    def __init__(self, settings: SimulatorSettings, seed: int) -> None:
        self.settings = settings
        self._rng = random.Random(f"faults {seed}")
        span = settings.delay if isinstance(settings.delay, tuple | list) else [settings.delay] * 2
        self._shortest, longest = (settings.latency + rounds * settings.period for rounds in span)
        self._jitter = longest - self._shortest
        self.timeout = 2 * longest + settings.period
        self._presence = [
            Presence(settings, random.Random(f"churn {seed} {rank}"))
            for rank in range(settings.n_nodes if settings.churn else 0)
        ]
        self._faultless = not (settings.loss or settings.churn or self._jitter)

    def online_from(self, rank: int, time: float) -> float:
        return self._presence[rank].online_from(time) if self._presence else time

    def _hop(self, receiver: int, departure: float) -> float:
        """When one transmission arrives; infinity if it does not."""
        arrival = departure + self._shortest + self._jitter * self._rng.random()
        lost = self._rng.random() < self.settings.loss
        return math.inf if lost or self.online_from(receiver, arrival) > arrival else arrival

    def carry(
        self, sender: int, receiver: int, departure: float, resend: bool
    ) -> tuple[float, float, int]:
        """When the message arrives, when the sender knows, and how often it was sent."""
        if self._faultless:
            return departure + self._shortest, departure + 2 * self._shortest, 1
        if not resend:
            return self._hop(receiver, departure), departure, 1
        first_arrival, n_sent = math.inf, 0
        while True:
            n_sent += 1
            arrival = self._hop(receiver, departure)
            first_arrival = min(first_arrival, arrival)
            if arrival < math.inf and (answer := self._hop(sender, arrival)) < math.inf:
                return first_arrival, answer, n_sent
            departure = self.online_from(sender, departure + self.timeout)
