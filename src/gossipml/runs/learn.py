"""The learning job, on rows in memory or from file to file."""

import time
from typing import Any

import numpy as np

from gossipml.algorithms.learning.classes import as_labels, distinct
from gossipml.algorithms.learning.classifier import Classifier
from gossipml.algorithms.learning.curve import Report
from gossipml.algorithms.learning.models import model_for
from gossipml.algorithms.learning.scaling import Scaling
from gossipml.algorithms.learning.train import Examples, memory_needed, train
from gossipml.data import results
from gossipml.data.formats import format_of
from gossipml.data.table import RANK_FIELD, expanded, for_rank, split_name
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.partition import MAX_CLASSES
from gossipml.rules import record
from gossipml.runs import reading, start, supervising, writing
from gossipml.runs.holding import Holder
from gossipml.settings.algorithms import LearnSettings


async def fit(
    gossip: Gossip,
    examples: Examples,
    settings: LearnSettings,
    test: Examples | None = None,
    report: Report | None = None,
) -> results.Contents:
    """The result with this node's own model."""
    meter = start.Meter(gossip)
    trained = await train(gossip, examples, settings, test, report if gossip.is_first else None)
    classifier, plan, last = trained.classifier, trained.plan, trained.history[-1]
    summary = await meter.stop() | {
        "n_rows": trained.n_rows,
        "n_columns": examples.rows.shape[1],
        "n_classes": len(classifier.classes),
        "n_iter": plan.epochs,
        "n_rounds": plan.n_rounds,
        "n_updates": trained.n_updates,
        "stop_reason": "epochs",
        "learning_rate": plan.learning_rate,
        "alpha": plan.alpha,
        "batch_size": plan.batch_size,
    }
    measured = {name: getattr(last, name) for name in ("loss", "accuracy", "worst_accuracy")}
    summary |= {name: value for name, value in measured.items() if not np.isnan(value)}
    history = results.as_records(await meter.per_rank(results.columns_of(trained.history)))
    datasets: dict[str, Any] = {
        "parameters": classifier.parameters,
        "mean": classifier.scaling.mean,
        "scale": classifier.scaling.scale,
        "classes": classifier.classes,
        "history": history,
    }
    return results.Contents("learn", record(settings), summary, datasets)


def classifier_in(contents: results.Contents, own_model: Any = None) -> Classifier:
    settings, stored = contents.settings, contents.datasets
    if settings["model"] == "given" and own_model is None:
        raise InputError(
            "this result holds the parameters of a model of your own, but not its code: "
            "open it in Python with gossipml.load(path, model=YourModel())"
        )
    model = model_for(
        own_model if settings["model"] == "given" else settings["model"],
        settings["hidden_layer_sizes"],
        len(stored["mean"]),
        len(stored["classes"]),
    )
    scaling = Scaling(stored["mean"], stored["scale"])
    return Classifier(model, stored["parameters"], scaling, stored["classes"])


def target_of(data: str, target: str | None, flag: str) -> str:
    """Only svmlight says which are its labels."""
    if not target and format_of(expanded(for_rank(data, 0))[0][0]) != "svmlight":
        raise InputError(f"{flag} must name the labels of {data}")
    return target or f"{split_name(data)[0]}:/y"


def read_whole(sources: reading.Sources) -> tuple[Examples, list[str]]:
    """The examples, and the files that they came from."""
    rows, labels = sources.tables().values()
    if not rows.n_rows:
        raise InputError(f"{rows} has no rows")
    everything = range(rows.n_rows)
    examples = Examples(
        rows.rows(everything), as_labels(labels.rows(everything)[:, 0], str(labels), everything)
    )
    return examples, rows.files + labels.files


async def fit_files(
    node: Node,
    settings: LearnSettings,
    sources: reading.Sources,
    held_out: tuple[str, str] | None,
    output: str,
    report: Report | None = None,
) -> dict[str, Any]:
    started = time.perf_counter()
    gossip, settings = await start.join(node, settings)
    found = await reading.find_input(gossip, sources)
    test = None
    test_files: list[str] = []
    if held_out:
        if any(RANK_FIELD in name for name in held_out):
            raise InputError(
                f"every node is tested on all held-out rows: name them without {RANK_FIELD}"
            )
        schema, choice = found.notes.get("schema", {}), sources.choice
        tested = reading.Sources(held_out[0], labels=held_out[1], choice=choice, schema=schema)
        test, test_files = node.once("test files", lambda: read_whole(tested))
    writing.check_output(gossip, output, found.files + test_files)
    holder = Holder(gossip, found)
    labels = holder.labels()
    shard = await holder.shard(
        memory_needed(settings, found.data.width, min(len(distinct(labels)), MAX_CLASSES))
    )
    await supervising.resume(gossip, "learn", settings, shard, labels)
    read_seconds = time.perf_counter() - started
    contents = await fit(gossip, Examples(shard.rows, labels, shard.room), settings, test, report)
    contents.summary |= found.notes | {"read_seconds": read_seconds, "data": sources.name}
    await writing.write_result(gossip, output, contents)
    return contents.summary
