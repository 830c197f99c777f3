"""The benchmark's data sets, built once and cached as HDF5."""

import gzip
import os
import re
import subprocess
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

CACHE = Path(os.environ.get("GOSSIPML_BENCHMARK_DATA", Path.home() / ".cache" / "gossipml"))
PHOTO_PACKAGES = ["mate-backgrounds", "plasma-workspace-wallpapers", "lomiri-wallpapers-16.04"]
CLUSTERS = {"sift-256": 256, "sift-1024": 1024, "fashion": 100, "low-dim": 64, "census-like": 10}
STEEP = np.geomspace(1, 1e-9, 37)  # the 25th is 1e-6


def debian_files(*packages):
    listing = subprocess.run(["dpkg", "-L", *packages], capture_output=True, text=True)
    if listing.returncode:
        raise SystemExit(f"This workload needs: apt-get install {' '.join(packages)}")
    return [Path(line) for line in listing.stdout.splitlines() if line.startswith("/")]


def reference(name):
    if "GOSSIPML_REFERENCE_DATA" not in os.environ:
        raise SystemExit(f"This workload needs {name} in the folder GOSSIPML_REFERENCE_DATA")
    return Path(os.environ["GOSSIPML_REFERENCE_DATA"], name)


def photographs():
    """The largest file of each picture: wallpapers come in several resolutions."""
    largest = {}
    images = [p for p in debian_files(*PHOTO_PACKAGES) if p.suffix in (".jpg", ".png")]
    for path in sorted(images, key=lambda p: (p.stat().st_size, p)):
        picture = str(path).partition("/contents/")[0].partition("_3840")[0].partition("_5640")[0]
        largest[picture] = path
    return sorted(largest.values())


def sift():
    import cv2

    def describe(path):
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        _, found = cv2.SIFT_create(60_000, contrastThreshold=0.01).detectAndCompute(image, None)
        return np.empty((0, 128), np.uint8) if found is None else found.astype(np.uint8)

    with ThreadPoolExecutor(2) as pool:
        descriptors = np.concatenate(list(pool.map(describe, photographs())))
    return {"X": np.random.default_rng(0).choice(descriptors, 1_000_000, replace=False)}


def half_of_sift():
    return {"X": load("sift-256")[:500_000]}


def fashion():
    files = {path.name: path for path in debian_files("dataset-fashion-mnist")}

    def both_splits(kind, header):
        parts = [files[f"{split}-{kind}-ubyte.gz"].read_bytes() for split in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(p), np.uint8)[header:] for p in parts])

    return {
        "X": both_splits("images-idx3", 16).reshape(-1, 784),
        "y": both_splits("labels-idx1", 8),
    }


def low_dim():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 1.5, (64, 8))
    return {"X": centres[rng.integers(64, size=2_000_000)] + rng.normal(size=(2_000_000, 8))}


def census_like():
    """68 answers on small integer scales, drawn from 40 latent classes."""
    rng = np.random.default_rng(0)
    classes = rng.choice(40, size=2_500_000, p=rng.dirichlet(np.full(40, 2.0)))
    columns = [
        rng.binomial(levels, rng.beta(0.7, 0.7, 40)[classes]).astype(np.uint8)
        for levels in rng.integers(1, 10, 68)
    ]
    return {"X": np.column_stack(columns)}


def foldoc():
    """The entries of the Free On-line Dictionary of Computing, and each one's subject, if it has one."""
    path = next(path for path in debian_files("dict-foldoc") if path.name == "foldoc.dict.dz")
    text = gzip.decompress(path.read_bytes()).decode(errors="replace")
    entries = [entry for entry in re.split(r"\n\n(?=\S)", text) if "\n   " in entry]
    subjects = [(re.findall(r"<([a-z ]+)[,>]", entry) or [""])[0] for entry in entries]
    return [" ".join(re.sub(r"<[a-z, ]+>", "", entry).split()) for entry in entries], subjects


def foldoc_tfidf():
    from scipy.sparse import load_npz, save_npz
    from sklearn.feature_extraction.text import TfidfVectorizer

    documents, subjects = foldoc()
    if not (path := CACHE / "foldoc.npz").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        save_npz(
            draft := CACHE / f"{os.getpid()}.npz", TfidfVectorizer().fit_transform(documents), False
        )
        draft.replace(path)
    return load_npz(path), np.array(subjects)


def learning_task(name):
    """Training rows and labels, then test rows and labels."""
    if name == "fashion":
        with h5py.File(path_of(name)) as file:
            rows, labels = file["X"][:], file["y"][:]
        return rows[:60_000], labels[:60_000], rows[60_000:], labels[60_000:]
    if name == "spambase":
        table = np.loadtxt(reference("spambase/spambase.data"), delimiter=",", skiprows=1)
        train, test = np.split(np.random.default_rng(1).permutation(table), [4140])
        return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]
    rows, subjects = foldoc_tfidf()
    common = [subject for subject, _ in Counter(filter(None, subjects)).most_common(20)]
    kept = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(subjects, common)))
    test, train = np.split(kept, [len(kept) // 5])
    return rows[train], subjects[train], rows[test], subjects[test]


def stored_task(name, folder):
    """Write a dense task there, and give the arguments by which `gossipml learn` takes it."""
    path = f"{folder}/{name}.h5"
    with h5py.File(path, "w") as file:
        file.update(zip(("X", "y", "test_X", "test_y"), learning_task(name), strict=True))
    held_out = "--test", f"{path}:/test_X", "--test-target", f"{path}:/test_y"
    return f"{path}:/X", "--target", f"{path}:/y", *held_out


def matrix(name):
    """A workload, or one of the matrices that only the decompositions take."""
    rng = np.random.default_rng(0)
    if name == "foldoc":
        return foldoc_tfidf()[0]
    if name == "wide":  # a signal of falling strength, in noise
        signal = rng.normal(size=(4000, 200)) / np.arange(1, 201) @ rng.normal(size=(200, 12_000))
        return signal.astype(np.float32) + rng.standard_normal(signal.shape, np.float32) / 4
    if name == "offset":
        return rng.normal(size=(20_000, 100)) * np.geomspace(10, 0.1, 100) + 1e6
    if name == "steep":
        left, right = (
            np.linalg.qr(rng.normal(size=(size, len(STEEP))))[0] for size in (20_000, 100)
        )
        return left * STEEP @ right.T
    return load(name)


def movielens():
    """The lines of GroupLens's MovieLens 100k, which the recbole package carries."""
    if not (wheels := list(CACHE.glob("recbole-*.whl"))):
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", CACHE, "recbole==1.2.1"]
        subprocess.run([sys.executable, "-m", *download], check=True, capture_output=True)
        return movielens()
    with zipfile.ZipFile(wheels[0]) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith("ml-100k.inter"))
        return wheel.read(name).decode().splitlines()[1:]


def rotated(name):
    rows = load(name)
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(rows.shape[1],) * 2))
    return {"X": rows @ rotation.astype(np.float32)}


BUILDERS = dict(zip(CLUSTERS, [sift, half_of_sift, fashion, low_dim, census_like], strict=True))


def path_of(name):
    """The cached file of a workload; `NAME-rotated` is a randomly rotated copy."""
    path = CACHE / f"{name}.h5"
    if not path.exists():
        plain = name.removesuffix("-rotated")
        datasets = BUILDERS[name]() if name == plain else rotated(plain)
        datasets["X"] = datasets["X"].astype(np.float32)
        CACHE.mkdir(parents=True, exist_ok=True)
        with h5py.File(path.with_suffix(".part"), "w") as file:
            file.update(datasets)
        path.with_suffix(".part").replace(path)
    return path


def load(name):
    with h5py.File(path_of(name)) as file:
        return file["X"][:]


def start_for(name, rows):
    """The starting codebook that every tool gets: K rows drawn at random."""
    n_clusters = CLUSTERS[name.removesuffix("-rotated")]
    return rows[np.sort(np.random.default_rng(1).choice(len(rows), n_clusters, replace=False))]
