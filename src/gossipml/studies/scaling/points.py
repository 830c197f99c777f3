"""The points of a study: what each runs, and where its summary is kept."""

import itertools
import json
import math
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gossipml.data import results
from gossipml.data.table import RANK_FIELD, Table
from gossipml.errors import InputError
from gossipml.network.cores import allowed_cores
from gossipml.settings.studies import ScaleSettings

DEFAULT_ROWS = {"strong": 1_000_000, "weak": 250_000}
DEFAULT_K = {"kmeans": 256, "svd": 16, "learn": 0}
LOCAL_ROWS = (
    4096  # what learning takes by default on like shards; fixed, so that all points do alike
)
MOST_RANKS = 1000
MAY_CHANGE = ("ranks", "protocols", "repeats", "format")  # between two runs into one folder


@dataclass(frozen=True)
class Point:
    protocol: str
    n_ranks: int
    repeat: int

    def __str__(self) -> str:
        return f"{self.protocol}-{self.n_ranks}-{self.repeat}"


class Study:
    def __init__(
        self, kind: str, settings: ScaleSettings, data: str | None, target: str | None, folder: str
    ) -> None:
        self.kind, self.settings, self.data, self.target, self.folder = (
            kind,
            settings,
            data,
            target,
            folder,
        )
        self.ranks = sorted(settings.ranks or _default_ranks(settings))
        self.k = settings.k or DEFAULT_K[settings.job]
        if data and RANK_FIELD in data:
            raise InputError(
                "a study reads the same rows on any number of ranks: name them with * in place "
                f"of {RANK_FIELD}"
            )
        try:
            self.options = shlex.split(settings.options)
        except ValueError as error:
            raise InputError(f"--options cannot be split into flags: {error}") from error
        self.n_stored = Table.named(data).n_rows if data else math.inf
        most = self.ranks[-1] if kind == "weak" else 1
        self.rows = settings.rows or (int(self.n_stored // most) if data else DEFAULT_ROWS[kind])
        if settings.on != "simulator" and not 0 < self.rows * most <= self.n_stored:
            raise InputError(
                f"this study needs {max(self.rows, 1) * most:,} rows, and {data} has {self.n_stored:,}"
            )

    def points(self) -> list[Point]:
        """Repeats lie far apart, so that a passing disturbance shows as spread. A simulation has none."""
        repeats = range(1, 2 if self.settings.on == "simulator" else self.settings.repeats + 1)
        return [
            Point(protocol, n_ranks, repeat)
            for repeat, n_ranks, protocol in itertools.product(
                repeats, self.ranks, self.settings.protocols
            )
        ]

    def rows_of(self, n_ranks: int) -> int:
        return self.rows * (n_ranks if self.kind == "weak" else 1)

    def arguments(self, protocol: str, n_rows: int, local_rows: int = LOCAL_ROWS) -> list[str]:
        """Of the gossipml command that does the study's fixed amount of work on that many rows."""
        settings, count = self.settings, self.settings.iterations
        data = self.data or f"synthetic:{n_rows}x{settings.dim}"
        flags = {
            "kmeans": f"-k {self.k} --init random --shift off --tol 0 --min-iter {count} --max-iter {count}",
            "learn": f"--epochs {count} --local-rows {local_rows}",
            "svd": f"-k {self.k} --solver gram",
        }[settings.job]
        flags += f" --protocol {protocol} --threads {settings.threads}"
        flags += f" --seed 0 --balance off --json -o {os.devnull}"
        flags += f" --rows {n_rows}" * bool(self.data)
        target = [f"--target={self.target or 'y'}"] * (
            settings.job == "learn" and bool(self.target or not self.data)
        )
        return [
            settings.job,
            "./" * data.startswith("-") + data,
            *target,
            *flags.split(),
            *self.options,
        ]

    def path(self, point: Point | str, suffix: str) -> Path:
        return Path(self.folder, "points", f"{point}.{suffix}").absolute()

    def summary(self, point: Point | str) -> dict[str, Any] | None:
        """None unless the point is done."""
        try:
            return json.loads(self.path(point, "json").read_text().splitlines()[-1])
        except (OSError, ValueError, IndexError):
            return None

    def store(self, point: Point | str, summary: dict[str, Any]) -> None:
        with results.replacing(str(self.path(point, "json"))) as draft:
            Path(draft).write_text(json.dumps(summary) + "\n")

    def identity(self) -> dict[str, Any]:
        fixed = {
            name: value for name, value in vars(self.settings).items() if name not in MAY_CHANGE
        }
        return fixed | {
            "kind": self.kind,
            "data": self.data,
            "target": self.target,
            "rows": self.rows,
            "k": self.k,
        }

    def refuse_other_study(self) -> None:
        theirs = self.summary("study")
        for name, value in self.identity().items() if theirs else ():
            if theirs and theirs.get(name) != value:
                raise InputError(
                    f"{self.folder} holds a study with {name} = {theirs.get(name)!r}, not "
                    f"{value!r}; name another folder"
                )

    def abandon(self) -> None:
        """If no point was ever done here, let mended settings use the folder."""
        if not any(self.path("study", "json").parent.glob("*-*.json")):
            for name in "study", "constants":
                self.path(name, "json").unlink(missing_ok=True)

    def begin(self) -> None:
        results.make_folder(os.path.join(self.folder, "points"))
        self.store("study", self.identity())


def _default_ranks(settings: ScaleSettings) -> set[int]:
    most = (
        max(1, len(allowed_cores()) // settings.threads) if settings.on == "local" else MOST_RANKS
    )
    return {2**power for power in range(most.bit_length())} | {most}
