"""Getting out of local optima: descend, shift, descend again, and keep the best codebook."""

import math

from gossipml.algorithms import shifting
from gossipml.algorithms.lloyd import GoodEnough, Lloyd
from gossipml.arrays import Floats

PATIENCE = 100  # plain iterations, after which a run that may shift also takes momentum
SHIFTED_SHARE = 10  # the first try shifts K / 10 centroids
FAILURES_AT_ONE = 3
LEAST_GAIN = 1e-4  # relative; a try that gains less has failed
FAILURES_AS_PRINTED = 10


async def descend_and_shift(lloyd: Lloyd) -> str:
    """Shift a few centroids and descend. Keep the result if it is better; if not, shift fewer."""
    stop_reason = await lloyd.descend(lambda *_: len(lloyd.history) >= PATIENCE)
    if stop_reason == "good_enough":
        await lloyd.coast()
        stop_reason = await lloyd.descend()
    if lloyd.iterations_left <= 2 or lloyd.inertia == 0:
        return stop_reason
    best, totals, inertia = lloyd.centroids, lloyd.totals, lloyd.inertia
    count, failures = max(1, len(best) // SHIFTED_SHARE), 0
    reserve = max(2, lloyd.iterations_left // 5)  # for the last descent
    utility = None

    def good_enough(before: float, now: float) -> bool:
        hopeless = now - inertia > 10 * (before - now)
        return hopeless or before - now < LEAST_GAIN * now or lloyd.iterations_left <= reserve

    while failures < FAILURES_AT_ONE and lloyd.iterations_left > reserve and inertia > 0:
        if utility is None:
            utility = await shifting.utilities(lloyd.gossip, lloyd.clusters)
        shifted = shifting.shift_least_useful(best, totals, utility, count, failures, lloyd.rng)
        await lloyd.jump_to(shifted, count)
        await lloyd.descend(good_enough)
        gain = 1 - lloyd.inertia / inertia
        if gain > 1e-9:
            best, totals, inertia, utility = lloyd.centroids, lloyd.totals, lloyd.inertia, None
        if gain > LEAST_GAIN:
            failures = 0
        elif count > 1:
            count //= 2
        else:
            failures += 1
    return await _return_to(lloyd, best)


async def descend_and_balance(lloyd: Lloyd) -> str:
    """Algorithm 4 of the paper. As printed it may never end, or end worse than it began."""
    settings = lloyd.settings
    sigma = settings.sigma_shift
    sigma = math.sqrt(settings.n_clusters) / 4 if sigma is None else sigma

    def settled(before: float, now: float) -> bool:
        return 0 <= before - now < settings.delta_min * before

    await lloyd.descend(settled)
    best, inertia, failures = lloyd.centroids, lloyd.inertia, 0
    reason = "max_iter"
    while lloyd.iterations_left > 2:
        if shifting.relative_deviation(lloyd.totals) <= sigma or not len(
            shifting.by_error(lloyd.totals)
        ):
            reason = "balanced"
            break
        if failures == FAILURES_AS_PRINTED:
            reason = "shifts_failed"
            break
        await lloyd.jump_to(shifting.shift_as_printed(lloyd.centroids, lloyd.totals, lloyd.rng), 1)
        await lloyd.descend(lambda before, now: settled(before, now) or lloyd.iterations_left <= 2)
        failures = 0 if lloyd.inertia < inertia * (1 - LEAST_GAIN) else failures + 1
        if lloyd.inertia < inertia:
            best, inertia = lloyd.centroids, lloyd.inertia
    if best is not lloyd.centroids:
        await _return_to(lloyd, best, settled)
    return reason


async def _return_to(lloyd: Lloyd, best: Floats, good_enough: GoodEnough | None = None) -> str:
    await lloyd.jump_to(best)
    return await lloyd.descend(good_enough)
