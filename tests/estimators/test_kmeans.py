import numpy as np
import pytest
import truth
from running import summary
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gossipml
from gossipml import GossipKMeans, InputError, Simulator

ROWS = truth.blobs()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([GossipKMeans(), GossipKMeans(network=Simulator(3))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_predict_transform_and_score_against_brute_force():
    model, new = GossipKMeans(6, random_state=0).fit(ROWS + 1e8), truth.blobs(seed=1) + 1e8
    distances = truth.squared_distances(new, model.cluster_centers_)
    assert (model.predict(new) == distances.argmin(1)).all()
    np.testing.assert_allclose(model.transform(new), np.sqrt(distances), 1e-6)
    assert model.score(new, sample_weight=2) == pytest.approx(-2 * distances.min(1).sum())


def test_in_a_pipeline():
    pipeline = make_pipeline(
        StandardScaler(), GossipKMeans(3, random_state=np.random.RandomState(0))
    )
    assert (pipeline.fit_predict(ROWS) == pipeline.predict(ROWS)).all()


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a.astype("i2"), list]
)
def test_any_layout_gives_the_same_result(convert):
    whole = np.round(ROWS * 10)
    expected, found = (GossipKMeans(4, random_state=0).fit(x) for x in (whole, convert(whole)))
    assert (found.labels_ == expected.labels_).all()
    assert found.inertia_ == expected.inertia_


def test_the_command_line_and_python_share_results(folder):
    truth.write("rows.h5", X=ROWS)
    summary("kmeans", "rows.h5", "-k", 6, "-o", "command.h5", "--seed", 4, "--spherical")
    fitted = GossipKMeans(6, random_state=4, spherical=True).fit(ROWS)
    fitted.save(folder / "python.h5")
    for loaded in gossipml.load("command.h5"), gossipml.load(folder / "python.h5"):
        assert loaded.get_params() == fitted.get_params()
        assert (loaded.cluster_centers_ == fitted.cluster_centers_).all()
        assert (loaded.history_ == fitted.history_).all()
        assert (loaded.labels_ == loaded.predict(ROWS)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be a whole number from 1 to"),
        ({"n_clusters": 2.5}, "n_clusters must be a whole number"),
        ({"n_clusters": 601}, "601 clusters of 600 rows"),
        ({"tol": float("nan")}, "tol must be a number"),
        ({"shift": True}, "shift must be one of utility"),
        ({"init": "best"}, "init must be kmeans"),
        ({"init": np.ones((3, 5))}, r"shape \(3, 5\), but K and the data call for \(8, 5\)"),
        ({"init": np.full((8, 5), np.inf)}, "init has infinity at row 0"),
        ({"protocol": "allreduce", "pushes": 3}, "pushes does not apply"),
        ({"network": 4}, "network must be"),
        ({"n_threads": -1}, "n_threads must be"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        GossipKMeans(**settings).fit(ROWS)
