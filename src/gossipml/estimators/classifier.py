"""Gossip learning with scikit-learn's interface."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gossipml.algorithms.learning.classes import as_labels
from gossipml.algorithms.learning.models import has_probabilities, softmax
from gossipml.algorithms.learning.plan import is_linear
from gossipml.algorithms.learning.train import Examples
from gossipml.arrays import Floats, Rows
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.estimators.base import GossipEstimator
from gossipml.estimators.inputs import GivenRows, network_for, to_shard
from gossipml.gossip.group import Gossip
from gossipml.runs import learn
from gossipml.settings.algorithms import LearnSettings


def _labels_for(X: Any, y: Any, name: str) -> Rows:
    if y is None:
        raise InputError(f"learning requires {name} to be passed, but the target {name} is None")
    # As objects, or numpy would turn a NaN among strings into the class "nan".
    y = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
    labels = as_labels(y, name, range(len(y)))
    if len(labels) != (n_rows := np.shape(X if hasattr(X, "shape") else np.asarray(X))[0]):
        raise InputError(f"{name} has {len(labels)} labels for {n_rows} rows")
    return labels


@dataclass(eq=False, repr=False)
class GossipClassifier(LearnSettings, ClassifierMixin, GossipEstimator):
    """A classifier trained by gossip. The parameters are those of `gossipml learn --help`.

    `model` may also be an object with `initial`, `gradient` and `scores`. `network` is None for the MPI
    world that the process was started in, an mpi4py communicator, or a `Simulator`. On MPI every rank
    calls `fit` with its own rows. All else is local.

    Fitting sets `classes_`, `parameters_`, `n_iter_`, `history_`, `stop_reason_` and `summary_`; also
    `coef_` and `intercept_` for a linear model, or `coefs_` and `intercepts_` for the network.
    """

    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Self:
        """With held-out rows, the same on every rank, `history_` has the mean and the worst accuracy."""
        given = GivenRows(network_for(self.network), self, X, y, None, sparse=True)

        def held_out() -> Examples | None:
            if X_val is None and y_val is None:
                return None
            rows = to_shard(self, X_val, reset=False, sparse=True).rows
            return Examples(rows, _labels_for(rows, y_val, "y_val"))

        async def program(gossip: Gossip, settings: LearnSettings) -> results.Contents:
            labels = gossip.node.once("labels", lambda: _labels_for(X, y, "y"))
            shard = await given.shard_of(gossip)
            examples = Examples(shard.rows, given.part_of(labels, shard))
            return await learn.fit(gossip, examples, settings, gossip.node.once("test", held_out))

        self._restore(self._run(LearnSettings, program)[0])
        self._warn_of_lost_rows("the model is of the others'")
        return self

    def _restore(self, contents: results.Contents) -> None:
        super()._restore(contents)
        classifier = self._classifier = learn.classifier_in(contents, self.model)
        self.classes_, self.parameters_ = classifier.classes, classifier.parameters
        self.n_features_in_ = len(classifier.scaling.mean)
        if isinstance(self.model, str):
            layers = classifier.model.split(self.parameters_.astype(float))
            weights, biases = [layer[:-1] for layer in layers], [layer[-1] for layer in layers]
            weights[0] /= classifier.scaling.scale[:, None]  # so that they apply to raw rows
            biases[0] -= classifier.scaling.mean @ weights[0]
            if is_linear(self):
                self.coef_, self.intercept_ = weights[0].T, biases[0]
            else:
                self.coefs_, self.intercepts_ = weights, biases

    def _scores(self, X: Any) -> Rows:
        check_is_fitted(self)
        shard = to_shard(
            self, X, reset=False, min_rows=0, threads=self._local_threads(), sparse=True
        )
        return self._classifier.scores(shard.rows)

    def decision_function(self, X: Any) -> Floats:
        """A score for each row and class; with two classes, how far the second leads."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Rows:
        scores = self._scores(X)
        return self._classifier.labels(scores)

    @available_if(lambda self: has_probabilities(self.model))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return softmax(self._scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
