"""Figures 1 to 4 of Fellus, Picard and Gosselin (2013), from fresh runs on simulated nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gossipml.arrays import Rows
from gossipml.errors import InputError
from gossipml.gossip import theory
from gossipml.gossip.group import Gossip
from gossipml.partition import deal
from gossipml.runs import kmeans
from gossipml.runs.reading import Sources
from gossipml.settings.algorithms import KMeansSettings
from gossipml.settings.studies import StudySettings
from gossipml.shard import Shard
from gossipml.studies import figures
from gossipml.studies.simulating import Findings, Request, simulate


@dataclass(frozen=True)
class Size:
    node_counts: tuple[int, ...]
    n_nodes: int  # in the figures with one network
    n_rows: int  # synthetic
    most_rows: int  # of the user's data
    n_iter: int


SIZES = {
    "quick": Size((10, 50, 100), 50, 20_000, 50_000, 40),
    "full": Size((10, 50, 100, 1000), 100, 200_000, 10**7, 60),
}
FEW_PUSHES = 1, 2, 5, 10, 20
SKEW = 0.1  # Dirichlet concentration of the user's classes over the nodes


def a_law_per_node(n_rows: int, n_nodes: int, seed: int) -> list[Rows]:
    """Every node draws from a mixture of its own: four of 100 Gaussians, displaced and rescaled."""
    centres = np.random.default_rng([seed, 5]).normal(0, 4, (100, 8))
    shards = []
    for rank in range(n_nodes):
        rng = np.random.default_rng([seed, 6, rank])
        own = rng.choice(centres, 4, replace=False) + rng.normal(0, 0.5, (4, 8))
        shards.append(rng.normal(rng.choice(own, n_rows // n_nodes), rng.uniform(0.5, 1.5)))
    return shards


@dataclass
class Study:
    settings: StudySettings
    log: Callable[[str], None]
    rows: Rows | None = None  # the user's
    classes: Any = None
    table: list[dict[str, Any]] = field(default_factory=list)

    @property
    def size(self) -> Size:
        return SIZES[self.settings.size]

    def shards(self, n_nodes: int) -> list[Rows]:
        seed = self.settings.random_state
        if self.rows is None:
            return a_law_per_node(self.size.n_rows, n_nodes, seed)
        dealt = deal(
            len(self.rows), n_nodes, "dirichlet", labels=self.classes, skew=SKEW, seed=seed
        )
        return [self.rows[numbers] for numbers in dealt]

    def fit(self, shards: list[Rows], **choices: Any) -> kmeans.Fitted:
        usual: dict[str, Any] = {
            "n_clusters": self.settings.n_clusters,
            "max_iter": self.size.n_iter,
            "tol": 0,
        }
        settings = KMeansSettings(random_state=self.settings.random_state, **usual | choices)
        ends = np.cumsum([len(rows) for rows in shards])

        async def fit(gossip: Gossip, agreed: KMeansSettings) -> kmeans.Fitted:
            rows, end = shards[gossip.place], ends[gossip.place]
            return await kmeans.fit(gossip, Shard(rows, range(end - len(rows), end)), agreed)

        return simulate(len(shards), settings, fit, kmeans.join)[0]

    def history(self, figure: int, name: str, shards: list[Rows], **choices: Any) -> Any:
        contents = self.fit(shards, measure=True, **choices).contents
        history = contents.datasets["history"]
        last = {measure: float(history[measure][-1]) for measure in ("mse", "rec", "pmm")}
        self.table.append(
            {
                "figure": figure,
                "run": name,
                "nodes": len(shards),
                "iterations": len(history),
                **last,
                "messages_per_node": contents.summary["messages_per_rank"],
            }
        )
        self.log(
            f"figure {figure}, {name}, N = {len(shards)}: "
            + ", ".join(f"{m.upper()} {x:.5g}" for m, x in last.items())
        )
        return history

    def as_printed(self, figure: int, name: str, shards: list[Rows], **choices: Any) -> Any:
        return self.history(figure, name, shards, protocol="paper", init="independent", **choices)

    def central(self, figure: int, name: str, shards: list[Rows], shift: str) -> Any:
        """One node with all the rows, from the consensus of the nodes' independent starts."""
        first = self.fit(shards, protocol="paper", init="independent", max_iter=1, shift="off")
        choices = {"protocol": "paper", "shift": shift, "max_iter": self.size.n_iter - 1}
        return self.history(
            figure, name, [np.concatenate(shards)], init=first.clustering.centroids, **choices
        )


def _compare(axes: Any, gossiped: Any, central: Any, label: str, colour: str) -> None:
    figures.by_iteration(axes, gossiped["mse"], label, color=colour, linewidth=3, alpha=0.45)
    # The central run starts from the first iteration's consensus.
    axes.plot(
        np.arange(2, len(central) + 2),
        central["mse"],
        "--",
        color=colour,
        label="central",
        linewidth=1,
    )
    axes.set_ylabel("global MSE")


def figure_1(study: Study, path: str) -> None:
    shards = study.shards(study.size.n_nodes)
    with figures.panels(
        path, 1, 2, f"Gossip against central K-means, {len(shards)} simulated nodes"
    ) as panels:
        for axes, shift in zip(panels, ("off", "paper"), strict=True):
            gossiped = study.as_printed(1, f"gossip, shift {shift}", shards, shift=shift)
            _compare(
                axes,
                gossiped,
                study.central(1, f"central, shift {shift}", shards, shift),
                "gossip as printed",
                "C0",
            )
            ours = study.history(
                1, f"defaults, shift {shift}", shards, shift="off" if shift == "off" else "utility"
            )
            figures.by_iteration(axes, ours["mse"], "gossipml's defaults", color="C1")
            axes.set_title("without shifting" if shift == "off" else "with shifting")
            axes.legend()
        panels[1].sharey(panels[0])


def figure_2(study: Study, path: str) -> None:
    counts = study.size.node_counts
    with figures.panels(
        path, 1, 3, "The paper's algorithm with shifting, on simulated networks of several sizes"
    ) as (mse, rec, pmm):
        for number, n_nodes in enumerate(counts):
            shards, label, colour = study.shards(n_nodes), f"N = {n_nodes}", f"C{number}"
            gossiped = study.as_printed(2, "gossip", shards, shift="paper")
            _compare(
                mse,
                gossiped,
                study.central(2, f"central for N = {n_nodes}", shards, "paper"),
                label,
                colour,
            )
            figures.by_iteration(rec, gossiped["rec"], label, color=colour)
            figures.by_iteration(pmm, gossiped["pmm"], label, color=colour)
        mse.set_title("dashed: central K-means on the same rows")
        _label_errors(rec, pmm)


def figure_3(study: Study, path: str) -> None:
    shards = study.shards(study.size.n_nodes)
    with figures.panels(
        path, 1, 3, f"Fewer pushes per node and iteration, M; {len(shards)} simulated nodes"
    ) as panels:
        for pushes in *FEW_PUSHES, None:
            label = f"M = {pushes or 'default'}"
            history = study.as_printed(3, label, shards, shift="off", pushes=pushes)
            for axes, measure in zip(panels, ("mse", "rec", "pmm"), strict=True):
                figures.by_iteration(axes, history[measure], label)
        panels[0].set(ylabel="global MSE, by each node's own codebook")
        _label_errors(*panels[1:])


def _label_errors(rec: Any, pmm: Any) -> None:
    rec.set(ylabel="relative error to consensus (REC)", yscale="log")
    pmm.set_ylabel("share of rows mismatched (PMM)")
    figures.log_with_zero(pmm, 1e-5)
    pmm.set_ylim(top=1)
    pmm.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def figure_4(study: Study, path: str) -> None:
    deltas = np.linspace(0.01, 0.99, 99)
    counts = np.unique(np.geomspace(4, study.size.node_counts[-1], 12).round().astype(int))
    with figures.panels(path, 1, 2, "The bound") as (diffusion, pushes):
        for n_nodes in 10, 30, 60, 100, 140:
            times = np.searchsorted(theory.diffusion_chances(n_nodes, deltas[-1]), deltas)
            diffusion.plot(deltas, times, label=f"N = {n_nodes}")
        diffusion.set(xlabel=r"$\delta$", ylabel=r"diffusion time $T_\delta$, in pushes")
        diffusion.set_ylim(top=2900)
        diffusion.legend(ncols=3, loc="upper left")
        for count, label in (
            (theory.pushes_by_theorem, "Theorem IV.6"),
            (theory.pushes_needed, "needed (simulated)"),
        ):
            pushes.loglog(
                counts, [count(int(n), 0.9, 128, 1e-3) for n in counts], ".-", label=label
            )
        pushes.set(
            xlabel="nodes, N",
            ylabel="pushes per node, M",
            title=r"$\delta$ = 0.9, D = 128, $\epsilon$ = 0.001",
        )
        pushes.legend()


def reproduce(request: Request) -> Findings:
    study = Study(request.settings, request.log)
    if request.data:
        _read_rows(study, request.data, request.labels)
    names = [f"figure-{number}.{request.settings.format}" for number in (1, 2, 3, 4)]
    *paths, numbers = figures.in_folder(request.folder, *names, "figures.csv")
    for draw, path in zip((figure_1, figure_2, figure_3, figure_4), paths, strict=True):
        draw(study, path)
    figures.write_table(numbers, study.table)
    return [*paths, numbers], study.table


def _read_rows(study: Study, data: str, labels: str | None) -> None:
    table, *classes = Sources(data, labels=labels).tables().values()
    if table.sparse:
        raise InputError(f"{table} is sparse, and the paper's study is of dense rows")
    numbers = np.arange(0, table.n_rows, -(-table.n_rows // study.size.most_rows) or 1)
    study.rows = table.take(numbers)
    if classes:
        study.classes = classes[0].take(numbers)
    else:
        study.classes = study.fit([study.rows], max_iter=5, shift="off").clustering.labels
