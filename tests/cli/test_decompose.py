import re
from pathlib import Path

import h5py
import networkx
import numpy as np
import pytest
import truth
from running import command, refusal, summary
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds
from sklearn.cluster import SpectralClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import (
    adjusted_rand_score,
    average_precision_score,
    normalized_mutual_info_score,
)
from sklearn.preprocessing import normalize

import gossipml
from gossipml.studies.decomposition_slides import cities, documents

pytestmark = pytest.mark.usefixtures("folder")
ROWS = truth.with_spectrum(1 / np.arange(1, 151), 600, 150)
GRAPH, COMMUNITIES = truth.communities([60, 40, 80])
OUT = "-o", "out.h5", "--seed", 1
REAL = pytest.param(["-n", 3], marks=pytest.mark.launches, id="3 ranks")
SIMULATED = pytest.param(["--simulate", 3, "--partition", "size"], id="simulated")


def stored(name, path="out.h5"):
    return truth.read(path, name)


def write_lines(path, records, heading=""):
    Path(path).write_text(
        heading + "".join(",".join(map(str, record)) + "\n" for record in records)
    )


@pytest.mark.launches
@pytest.mark.parametrize(("command", "solver"), [("svd", "gram"), ("pca", "lanczos")])
def test_real_ranks_equal_simulated_nodes_and_lapack(command, solver):
    flags = (
        command,
        truth.write("rows.h5", X=ROWS),
        "-k",
        5,
        "--solver",
        solver,
        "--threads",
        1,
        *OUT,
    )
    summary(*flags, "--simulate", 3, "-o", "simulated.h5")
    summary(*flags, "-n", 3)
    for name in "singular_values", "components", "embedding":
        np.testing.assert_allclose(stored(name), stored(name, "simulated.h5"), atol=1e-12)
    true = np.linalg.svd(ROWS - (command == "pca") * ROWS.mean(0))[1][:5]
    np.testing.assert_allclose(stored("singular_values"), true, 1e-6)
    summary("predict", "out.h5", "rows.h5", "-o", "new.h5", "--simulate", 2)
    np.testing.assert_allclose(stored("embedding", "new.h5"), stored("embedding"), atol=1e-12)


@pytest.mark.launches
def test_the_walk_on_real_ranks():
    summary(
        "svd", truth.write("rows.h5", X=documents()), "-k", 3, "--protocol", "walk", "-n", 2, *OUT
    )
    assert truth.angles(stored("components"), np.linalg.svd(documents())[2][:3]).max() < 1e-2


@pytest.mark.parametrize("where", [REAL, SIMULATED])
def test_mds_of_the_cities(where):
    summary("mds", truth.write("miles.h5", X=cities().astype(int)), "-k", 3, *OUT, *where)
    np.testing.assert_allclose(
        stored("eigenvalues"), [13949791.25, 2124813.27, 183009.13], atol=0.01
    )
    summary("predict", "out.h5", "miles.h5", "-o", "new.h5")
    np.testing.assert_allclose(stored("embedding", "new.h5"), stored("embedding"), atol=1e-6)


@pytest.mark.parametrize("where", [REAL, SIMULATED])
def test_spectral_from_an_edge_list_with_names(where):
    write_lines(
        "edges.csv", [(f"é{a}", f"é{b}") for a, b in np.argwhere(np.triu(GRAPH))], "source,target\n"
    )
    summary("spectral", "edges.csv", "-k", 3, *OUT, *where)
    vertices = [int(name[1:]) for name in gossipml.load("out.h5").vertices_]
    assert adjusted_rand_score(stored("labels"), COMMUNITIES[vertices]) == 1


def test_spectral_from_each_form_of_a_matrix():
    truth.write_sparse("sparse.h5", csr_array(GRAPH))
    for data in (
        "sparse.h5",
        truth.write("dense.h5", X=GRAPH),
        truth.write("edges.h5", X=np.argwhere(GRAPH)),
    ):
        summary("spectral", data, "-k", 3, *OUT, "--simulate", 4)
        assert adjusted_rand_score(stored("labels"), COMMUNITIES) == 1
    summary("predict", "out.h5", "sparse.h5", "-o", "new.h5")
    assert (stored("labels", "new.h5") == stored("labels")).all()


TEXTS = [
    "Red fish, blue fish",
    "",
    "a red hat",
    "the blue whale eats fish",
    "hat and coat",
    "old coat",
]


@pytest.mark.parametrize("where", [REAL, ["--simulate", 3]])
@pytest.mark.parametrize("data", ["part-*.txt", "part-{rank}.txt"])
def test_lsi_of_text(where, data):
    for rank in range(3):
        Path(f"part-{rank}.txt").write_text("\n".join(TEXTS[2 * rank : 2 * rank + 2]) + "\n")
    found = summary("lsi", data, "-k", 2, *OUT, *where)
    documents = list(filter(None, TEXTS))  # a blank line has a row, but counts in no weight
    true = np.linalg.svd(TfidfVectorizer().fit_transform(documents).toarray())[1]
    np.testing.assert_allclose(stored("singular_values"), true[:2], 1e-6)
    assert found["top_terms"][0][0] == "fish"
    assert summary("query", "out.h5", "whale", "--top", 2)["documents"] == [3, 0]
    summary("predict", "out.h5", "part-1.txt", "-o", "new.h5")
    np.testing.assert_allclose(stored("embedding", "new.h5"), stored("embedding")[2:4], atol=1e-12)


@pytest.mark.parametrize("where", [REAL, SIMULATED])
def test_ratings_from_training_to_top_items(where):
    records = [
        (f"u{user}", item * 7, rating) for user, item, rating in zip(*truth.ratings(), strict=True)
    ]
    write_lines("train.csv", records[500:])
    write_lines("test.csv", records[:500])
    summary("factorize", "train.csv", "-k", 2, "--alpha", 0.3, *OUT, *where)
    found = summary("predict", "out.h5", "test.csv", "-o", "new.h5", *where)
    errors = stored("ratings", "new.h5") - [rating for *_, rating in records[:500]]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found["rmse"] < 0.14
    unrated = set(range(0, 420, 7)) - {item for user, item, _ in records[500:] if user == "u99"}
    assert set(summary("query", "out.h5", "u99", "--top", 99)["items"]) == unrated


def test_private_ratings_stay_with_their_rank():
    users, items, ratings = truth.ratings()
    for rank in range(3):
        own = users % 3 == rank
        write_lines(f"r-{rank}.csv", zip(users[own], items[own], ratings[own], strict=True))
    flags = "factorize", "r-{rank}.csv", "-k", 2, "--alpha", 0.3, "--simulate", 3, *OUT
    assert summary(*flags)["rmse"] < 0.11
    with h5py.File("out.h5") as file:
        assert "rated" not in file
    summary(*flags, "-o", "out-{rank}.h5")
    assert set(summary("query", "out-1.h5", 4, "--top", 99)["items"]) == set(range(60)) - set(
        items[users == 4]
    )
    assert "no user 5" in refusal("query", "out-1.h5", 5)


def test_a_table_of_three_columns_is_ratings_or_full():
    truth.write("three.h5", X=np.column_stack(truth.ratings()))
    assert "say which with --entries" in refusal("factorize", "three.h5", "-k", 2, *OUT)
    assert summary("factorize", "three.h5", "-k", 3, *OUT)["n_ratings"] == 4500
    assert summary("factorize", "three.h5", "-k", 2, "--entries", "full", *OUT)["n_rows"] == 4500


def test_factorize_a_full_matrix():
    found = summary("factorize", truth.write("rows.h5", X=ROWS), "-k", 4, *OUT, "--simulate", 3)
    best = np.sqrt(np.sum(1 / np.arange(5, 151) ** 2) / ROWS.size)
    assert np.sqrt(
        np.mean((stored("embedding") @ stored("components") - ROWS) ** 2)
    ) == pytest.approx(best)
    assert found["rmse"] == pytest.approx(best)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["svd", "rows.h5", "-k", 151], "k is 151"),
        (["mds", "rows.h5", "-k", 2], "must be square"),
        (["spectral", "negative.txt", "-k", 2], "cannot be negative"),
        (["spectral", "empty.txt", "-k", 2], "holds no edges"),
        (["lsi", "empty.txt", "-k", 2], "has no terms"),
        (["factorize", "empty.txt", "-k", 2], "has no items"),
        (["lsi", "absent.txt", "-k", 2], "no such file"),
        (["svd", "damaged.h5", "-k", 1], "indices outside its shape"),
        (["svd", "holed.h5", "-k", 1], "NaN at row 2, column 1"),
        (["pca", "rows.h5", "-k", 5, "--solver", "lanczos", "--max-iter", 1], "did not converge"),
    ],
)
def test_refusals(arguments, message):
    truth.write("rows.h5", X=ROWS)
    Path("negative.txt").write_text("0 1 2\n1 2 -1\n")
    Path("empty.txt").touch()
    truth.write_sparse("holed.h5", csr_array([[1, 0], [0, 1], [0, np.nan]]))
    truth.write_sparse("damaged.h5", csr_array(([1.0], [9], [0, 1]), (1, 2)))
    status, _, err = command(*arguments, *OUT, "--simulate", 3)
    assert (status, err.count("error:"), message in err) == (2, 1, True), err
    assert not Path("out.h5").exists()


def test_pictures():
    summary("pca", truth.write("rows.h5", X=ROWS), "-k", 1, *OUT)
    summary("spectral", truth.write("graph.h5", X=GRAPH), "-k", 3, "-o", "cut.h5")
    summary("plot", "cut.h5", "out.h5", "-o", "both.svg")
    assert "Scree plot" in Path("both.svg").read_text()
    found = summary("reproduce", "--study", "decomposition")
    assert max(run["largest_angle"] for run in found["decomposition"]) < 1e-2


def test_football_against_scikit_learn(reference_data):
    path = reference_data / "graphs" / "football.gml"
    graph = networkx.Graph(
        networkx.parse_gml(path.read_text().replace("[", "[ multigraph 1", 1), label="id")
    )
    conferences = [graph.nodes[vertex]["value"] for vertex in graph]
    peer = SpectralClustering(12, affinity="precomputed", random_state=0).fit(
        networkx.to_numpy_array(graph)
    )
    summary("spectral", path, "-k", 12, *OUT, "--simulate", 3)
    ours, theirs = (
        normalized_mutual_info_score(conferences, labels)
        for labels in (stored("labels"), peer.labels_)
    )
    assert ours > theirs - 0.02


def test_retrieval_on_medline(reference_data):
    def texts(name):
        entries = re.split(r"\.I \d+\s+\.W", (reference_data / "med" / name).read_text())[1:]
        return [" ".join(entry.split()) for entry in entries]

    abstracts, queries = texts("MED.ALL"), texts("MED.QRY")
    relevant = csr_array(
        (
            np.ones(len(pairs := np.loadtxt(reference_data / "med" / "MED.REL", int) - 1)),
            pairs.T[:2],
        ),
        (30, 1033),
    )

    def precision(asked, held):
        scores = csr_array(normalize(asked) @ normalize(held).T).toarray()
        return np.mean(list(map(average_precision_score, relevant.toarray(), scores)))

    Path("abstracts.txt").write_text("\n".join(abstracts))
    Path("queries.txt").write_text("\n".join(queries))
    summary("lsi", "abstracts.txt", "-k", 100, *OUT, "--simulate", 3)
    summary("predict", "out.h5", "queries.txt", "-o", "asked.h5")
    ours = precision(stored("embedding", "asked.h5"), stored("embedding"))
    tfidf = TfidfVectorizer().fit(abstracts)
    asked, held = tfidf.transform(queries), tfidf.transform(abstracts)
    topics = svds(held, 100)[2].T
    assert ours == pytest.approx(precision(asked @ topics, held @ topics), abs=0.01)
    assert ours > precision(asked, held)
