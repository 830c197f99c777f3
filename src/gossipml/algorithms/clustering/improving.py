"""Getting out of local optima: descend, shift, descend again, and keep the best codebook."""

import math

from gossipml.algorithms.clustering import shifting
from gossipml.algorithms.clustering.lloyd import GoodEnough, Lloyd

PATIENCE = 100  # plain iterations, after which a run that may shift also takes momentum
SHIFTED_SHARE = 10  # the first try shifts K / 10 centroids
FAILURES_AT_ONE = 3
LEAST_GAIN = 1e-4  # relative; a try that gains less has failed
FAILURES_AS_PRINTED = 10


async def descend_and_shift(lloyd: Lloyd) -> str:
    """Shift a few centroids and descend. Keep the result if it is better; if not, shift fewer.

    Its variables live in `lloyd.outer`, so that a resumed run enters the same descent again.
    """
    state = lloyd.outer
    if state.setdefault("phase", "descending") == "descending":
        stop_reason = await lloyd.descend(lambda *_: len(lloyd.history) >= PATIENCE)
        state["phase"] = "coasting" if stop_reason == "good_enough" else "converged"
    if state["phase"] == "coasting":
        await lloyd.coast()
        state |= {"phase": "settling", "velocity": None}
    if state["phase"] == "settling":
        stop_reason = await lloyd.descend()
        state["phase"] = "converged"
    if state["phase"] == "converged":
        if lloyd.iterations_left <= 2 or lloyd.inertia == 0:
            return stop_reason
        _note_best(lloyd)
        state |= {"phase": "shifting", "failures": 0}
        state["count"] = max(1, len(lloyd.centroids) // SHIFTED_SHARE)
        state["reserve"] = max(2, lloyd.iterations_left // 5)  # for the last descent
    while state["phase"] == "trying" or (
        state["phase"] == "shifting"
        and state["failures"] < FAILURES_AT_ONE
        and lloyd.iterations_left > state["reserve"]
        and state["inertia"] > 0
    ):
        await _try_a_shift(lloyd)
    return await _return_to_best(lloyd)


def _note_best(lloyd: Lloyd) -> None:
    best = {"best": lloyd.centroids, "totals": lloyd.totals, "inertia": lloyd.inertia}
    lloyd.outer |= best | {"utility": None}


async def _try_a_shift(lloyd: Lloyd) -> None:
    state = lloyd.outer

    def good_enough(before: float, now: float) -> bool:
        hopeless = now - state["inertia"] > 10 * (before - now)
        return (
            hopeless or before - now < LEAST_GAIN * now or lloyd.iterations_left <= state["reserve"]
        )

    if state["phase"] != "trying":
        if state["utility"] is None:
            state["utility"] = await shifting.utilities(lloyd.gossip, lloyd.clusters)
        shifted = shifting.shift_least_useful(
            state["best"],
            state["totals"],
            state["utility"],
            state["count"],
            state["failures"],
            lloyd.rng,
        )
        await lloyd.jump_to(shifted, state["count"])
        state["phase"] = "trying"
    await lloyd.descend(good_enough)
    state["phase"] = "shifting"
    gain = 1 - lloyd.inertia / state["inertia"]
    if gain > 1e-9:
        _note_best(lloyd)
    if gain > LEAST_GAIN:
        state["failures"] = 0
    elif state["count"] > 1:
        state["count"] //= 2
    else:
        state["failures"] += 1


async def descend_and_balance(lloyd: Lloyd) -> str:
    """Algorithm 4 of the paper. As printed it may never end, or end worse than it began."""
    settings = lloyd.settings
    sigma = settings.sigma_shift
    sigma = math.sqrt(settings.n_clusters) / 4 if sigma is None else sigma

    def settled(before: float, now: float) -> bool:
        return 0 <= before - now < settings.delta_min * before

    state = lloyd.outer
    if "phase" not in state:
        await lloyd.descend(settled)
        _note_best(lloyd)
        state |= {"phase": "shifting", "failures": 0, "reason": "max_iter"}
    while state["phase"] == "trying" or (
        state["phase"] == "shifting" and lloyd.iterations_left > 2
    ):
        if state["phase"] == "shifting":
            balanced = shifting.relative_deviation(lloyd.totals) <= sigma or not len(
                shifting.by_error(lloyd.totals)
            )
            if balanced or state["failures"] == FAILURES_AS_PRINTED:
                state["reason"] = "balanced" if balanced else "shifts_failed"
                break
            await lloyd.jump_to(
                shifting.shift_as_printed(lloyd.centroids, lloyd.totals, lloyd.rng), 1
            )
            state["phase"] = "trying"
        await lloyd.descend(lambda before, now: settled(before, now) or lloyd.iterations_left <= 2)
        gained = lloyd.inertia < state["inertia"] * (1 - LEAST_GAIN)
        state |= {"phase": "shifting", "failures": 0 if gained else state["failures"] + 1}
        if lloyd.inertia < state["inertia"]:
            _note_best(lloyd)
    if state["best"] is not lloyd.centroids:
        await _return_to_best(lloyd, settled)
    return state["reason"]


async def _return_to_best(lloyd: Lloyd, good_enough: GoodEnough | None = None) -> str:
    if lloyd.outer["phase"] != "returning":
        await lloyd.jump_to(lloyd.outer["best"])
        lloyd.outer["phase"] = "returning"
    return await lloyd.descend(good_enough)
