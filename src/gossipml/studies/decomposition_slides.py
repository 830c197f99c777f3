"""The two tables of the slides, with one row on each simulated node."""

from typing import Any

import numpy as np

from gossipml.arrays import Floats
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.runs import decompose
from gossipml.runs.matrices import Loaded
from gossipml.settings.algorithms import MDSSettings, SVDSettings
from gossipml.shard import Shard
from gossipml.studies import figures
from gossipml.studies.decomposition_plot import scree
from gossipml.studies.simulating import Findings, Request, simulate

# From Hegedűs, Ormándi and Jelasity, "Gossip-Based Machine Learning and Matrix Decomposition".
DOCUMENTS_OF_TERMS = {
    "abnormalities": (8, 10),
    "age": (1, 12),
    "behavior": (5, 6),
    "blood": (8, 11),
    "close": (7, 11),
    "culture": (1, 2, 8, 9),
    "depressed": (1, 3, 4, 5),
    "discharge": (1, 2, 6),
    "disease": (9, 11),
    "fast": (10, 12, 13, 14),
    "generation": (9, 13),
    "oestrogen": (3, 4),
    "patients": (1, 2, 4, 8),
    "pressure": (11, 14),
    "rats": (13, 14),
    "respect": (8, 12),
    "rise": (4, 14),
    "study": (1, 3, 9),
}
MILES_TO_EARLIER_CITIES = {
    "Boston": (),
    "New York": (206,),
    "Washington": (429, 233),
    "Miami": (1504, 1308, 1075),
    "Chicago": (963, 802, 671, 1329),
    "Seattle": (2976, 2815, 2684, 3273, 2013),
    "San Francisco": (3095, 2934, 2799, 3053, 2142, 808),
    "Los Angeles": (2979, 2786, 2631, 2687, 2054, 1131, 379),
    "Denver": (1949, 1771, 1616, 2037, 996, 1307, 1235, 1059),
}


def documents() -> Floats:
    """A row for each of the 14 documents."""
    return np.array(
        [[n in held for held in DOCUMENTS_OF_TERMS.values()] for n in range(1, 15)], float
    )


def cities() -> Floats:
    lower = np.array(
        [
            np.pad(np.array(row, float), (0, 9 - len(row)))
            for row in MILES_TO_EARLIER_CITIES.values()
        ]
    )
    return lower + lower.T


def _simulate(command: str, rows: Floats, settings: Any) -> tuple[results.Contents, Floats]:
    async def fit(gossip: Gossip, agreed: Any) -> Any:
        own = range(gossip.place, gossip.place + 1)
        return await decompose.fit(
            command, gossip, Loaded(Shard(rows[own], own), len(rows)), agreed
        )

    found = simulate(len(rows), settings, fit)
    return found[0][0], np.concatenate([own["embedding"] for _, own in found])


def _named_points(axes: Any, points: Floats, names: Any, colour: str) -> None:
    axes.scatter(*points.T, s=12, color=colour)
    for point, name in zip(points, names, strict=True):
        axes.annotate(name, point, (3, 2), textcoords="offset points", fontsize=7, color=colour)


def reproduce(request: Request) -> Findings:
    if request.data:
        raise InputError("the decomposition study is of the slides' tables, and takes no DATA")
    picture, numbers = figures.in_folder(
        request.folder, f"decomposition.{request.settings.format}", "decomposition.csv"
    )
    seed, table = request.settings.random_state, list[dict[str, Any]]()
    with figures.panels(picture, 2, 2, "The slides' tables, a row on each simulated node") as (
        topics,
        terms,
        atlas,
        miles,
    ):
        for name, rows, axes in ("documents", documents(), terms), ("cities", cities(), miles):
            _, true_values, true_vectors = np.linalg.svd(rows)
            scree(axes, "singular value", true_values, "-", color="grey", label="LAPACK")
            for protocol, marker in ("paced", "+"), ("walk", "x"):
                run, embedding = _simulate(
                    "svd", rows, SVDSettings(n_components=3, protocol=protocol, random_state=seed)
                )
                values, components = run.datasets["singular_values"], run.datasets["components"]
                angle = float(
                    np.arccos(abs((components * true_vectors[:3]).sum(1)).clip(max=1)).max()
                )
                table.append(
                    {
                        "table": name,
                        "protocol": protocol,
                        "largest_angle": angle,
                        "residual": run.summary["residual"],
                    }
                )
                request.log(f"decomposition, {name}, {protocol}: within an angle of {angle:.1g}")
                scree(axes, "singular value", values, marker, label=protocol, markersize=9)
            axes.set_title(f"SVD of the {name}")
            axes.legend()
            if name == "documents":
                _named_points(topics, embedding[:, :2], [f"M{n}" for n in range(1, 15)], "C0")
                _named_points(topics, (components.T * values)[:, :2], DOCUMENTS_OF_TERMS, "C3")
        topics.set_title("LSI: documents and terms, by the walk")
        _, places = _simulate("mds", cities(), MDSSettings(n_components=2, random_state=seed))
        _named_points(
            atlas, places * np.sign(places[0]), MILES_TO_EARLIER_CITIES, "C0"
        )  # Boston north-east
        atlas.set(title="Classical scaling of the cities", xlabel="miles", aspect="equal")
    figures.write_table(numbers, table)
    return [picture, numbers], table
