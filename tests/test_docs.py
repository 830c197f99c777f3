"""The docs' Python snippets and `sh` blocks run, and their links lead somewhere.

A `bash` block needs a cluster, installs something or takes minutes.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import truth
from running import GOSSIPML, command, mpirun
from scipy.spatial.distance import cdist

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(snippet, id=page.name)
    for page in PAGES
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_snippet_runs(folder, snippet):
    exec(snippet, {})


def commands_of(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = blocks.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.fixture
def files_that_the_docs_name(folder):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(1500, 40)), rng.integers(3, size=1500)
    for name in "sift", "queries", "rows", "new", "train", "test":
        truth.write(f"{name}.h5", X=rows, y=labels)
    truth.write("distances.h5", X=cdist(rows[:50], rows[:50]))
    words = ["blood", "glucose", *(f"term{n}" for n in range(200))]
    texts = {
        "abstracts.txt": [" ".join(rng.choice(words, 20)) for _ in range(200)],
        "flowers.csv": [
            "length,width,species",
            *(f"{a},{b},{'ab'[int(a > b)]}" for a, b in rows[:60, :2]),
        ],
        "ratings.csv": [
            f"{user},{item},{rng.integers(1, 6)}"
            for user in range(180, 220)
            for item in rng.permutation(60)[:30]
        ],
        "edges.txt": [f"{a} {b}" for a, b in rng.integers(100, size=(600, 2))],
    }
    for name, lines in texts.items():
        Path(name).write_text("\n".join(lines))


@pytest.mark.launches
@pytest.mark.usefixtures("files_that_the_docs_name")
@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_commands_run(page):
    for words in commands_of(page):
        at = words.index("gossipml")
        if words[0] == "mpirun":
            done = mpirun(int(words[at - 1]), GOSSIPML + words[at + 1 :], surviving="ulfm" in words)
            status, err = done.returncode, done.stderr
        else:
            status, _, err = command(*words[1:])
        assert status == 0, (words, err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
