"""CSV and TSV as users save them."""

import csv
from pathlib import Path

import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from running import command, refusal, summary

from gossipml import InputError
from gossipml.data import lines
from gossipml.data.stored import Wanted
from gossipml.data.table import Table
from gossipml.settings.running import InputSettings

pytestmark = pytest.mark.usefixtures("folder")


def read(text=None, **choice):
    if text is not None:
        Path("a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    table = Table.named("a.csv", Wanted(choice=InputSettings(**choice)))
    return table.rows(range(table.n_rows)).tolist(), table.parts[0].warnings


matrices = arrays(
    float, st.tuples(st.integers(3, 60), st.integers(2, 5)), elements=st.floats(-1e9, 1e9)
)
notes = st.text(',;\t"\n ab', max_size=8)


@given(
    matrices,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sets(st.integers(0, 5)),
    notes,
)
def test_what_the_csv_module_writes_is_read_back(
    monkeypatch, values, separator, ending, habits, note
):
    has_header, has_title, has_gaps, quotes_all, has_text, ends_open = (
        number in habits for number in range(6)
    )
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    with open("a.csv", "w", newline="") as file:
        writer = csv.writer(
            file,
            delimiter=separator,
            lineterminator=ending,
            quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL,
        )
        writer.writerows([["Measurements"], []] * has_title)
        writer.writerows(
            [["note"] * has_text + [f"x{at}" for at in range(values.shape[1])]] * has_header
        )
        for number, row in enumerate(values.tolist()):
            text = (
                f"a{note}"
                if separator in note or "\n" in note or '"' in note or quotes_all
                else "plain words"
            )
            writer.writerow([text] * has_text + row + [""] * ends_open)
            writer.writerows([[""] * len(row), []] * (has_gaps and number % 3 == 0))
    assert read(columns="all")[0] == values.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n1,5;2\n3;4.000,25\n",
        'a,b\n1.5,2\n3,"4,000.25"\n',
        "0,1\n1.5,2.0\n3.0,4000.25\n",
        "# a b\n  1.5   2\n\t3 4000.25",
        'a, b\n1.5, 2\n"3", "4000.25"\n',
        "a,b\n1.5,2,\n3,$4000.25,\n",
        "Title\n\nGröße,b,\n1.5,2,\n3,4000.25\n\n".encode("latin-1"),
    ],
)
def test_other_ways_to_write_it(text):
    assert read(text) == ([[1.5, 2], [3, 4000.25]], [])


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("id", "7 3 9 1 4"),
        ("", "0 1 2 3 4"),
        ("PassengerId", "5 9 8 2 1"),
        ("n", "1 2 3 4 5"),
        ("city", "#a b c d 5"),
        ("when", "01.02.2020 " * 5),
        ("day", "2020-01-01 " * 5),
    ],
)
def test_an_id_or_text_is_left_out_and_named(header, first):
    values, (warning,) = read(f"{header},x\n" + "".join(f"{cell},0.5\n" for cell in first.split()))
    assert values == [[0.5]] * 5
    assert f"left out of a.csv: {repr(header) if header else 'column 0'}" in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "an empty cell at row 1, column 1 'b'"),
        ("1,\n3,4\n5,6\n", "an empty cell at row 0, column 1"),
        ("a,b\n1,2\n3\n5,6\n7,8\n", "an empty cell at row 1, column 1"),
        ("a,b\n1,2\nNA,4\n5,6\n", "'NA', a missing value, at row 1, column 0"),
        ("name,a,b\nann,,\nbob,1,2\ncy,3,4\n", "an empty cell at row 0, column 1 'a'"),
        ("1,7,x\n3,4,5\n6,7,8\n1,1,1\n", "'x', which is no finite number, at row 0, column 2"),
        ("a,b\n1,2\n3,4,5\n5,6\n7,8\n", "3 fields in row 1"),
        ("1,2\n#DIV/0!,4\n5,6\n7,8\n", "'#DIV/0!', which is no finite number, at row 1"),
        ("a,b\n1,5%\n3,4%\n", "'5%', which is no finite number"),
        ("a;b\n1,234;2\n5,678;4\n", "a fraction or thousands"),
        ("0,1,2\n3,4,5\n9,7,8\n", "--header yes or --header no"),
        ("".join(f"{n},0.5\n" for n in range(9)), "column 0 of a.csv counts the rows"),
        ("n,x\na,1\nb,2\nTotal,3\n", "is a summary"),
        ("a,b\nc,d\n", "no column of numbers"),
        ("\n\n", "holds no rows"),
        ("a,b\n1,2\n".encode("utf-16"), "must be UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_line_that_may_be_a_row_is_not_passed_over_silently():
    assert read("a,b\nm,kg\n1.5,2\n3,4\n") == (
        [[1.5, 2], [3, 4]],
        ["passed over the line 'm kg' of a.csv"],
    )
    assert "passed over the line 'ann'" in read("ann,,\nbob,1,5\ncy,3,4\n")[1][-1]


def test_choosing_columns():
    assert read("a,b,C,id\n1,2,3,4\n5,6,7,8\n", columns="c,0")[0] == [[3, 1], [7, 5]]
    assert read(columns="1-3")[0] == [[2, 3, 4], [6, 7, 8]]
    assert read(drop="a,-1") == ([[2, 3], [6, 7]], [])
    assert read("0,1,2\n3,4,5\n", header="no")[0] == [[0, 1, 2], [3, 4, 5]]
    assert read(header="yes")[0] == [[3, 4, 5]]
    with pytest.raises(InputError, match=r"no column 'z'\. It has: '0', '1', '2'"):
        read(columns="z", header="yes")


def write_table(path, **columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def test_the_label_column_is_no_feature_and_predict_goes_by_name():
    rows, classes = truth.classes(400, 2, 3, apart=8)
    write_table(
        "train.csv",
        id=range(400),
        a=rows[:, 0],
        kind=classes,
        b=rows[:, 1],
        name=np.array(["x", "y", "z é"])[classes],
    )
    write_table("new.csv", b=rows[:, 1], other=rows[:, 1], a=rows[:, 0])
    found = summary(
        "learn",
        "train.csv",
        "--target",
        "kind",
        "--test",
        "train.csv",
        "--test-target",
        "kind",
        "-o",
        "model.h5",
    )
    assert (found["n_columns"], found["accuracy"]) == (2, 1)
    assert (
        "'id' (an id), 'name' (text)"
        in command("learn", "train.csv", "--target", "kind", "-o", "model.h5")[2]
    )
    summary("predict", "model.h5", "new.csv", "-o", "out.h5")
    assert (truth.read("out.h5", "labels") == classes).all()
    summary(
        "learn",
        "train.csv",
        "--target",
        "NAME",
        "--drop",
        "kind",
        "-o",
        "model.h5",
        "--simulate",
        3,
    )
    assert np.char.decode(truth.read("model.h5", "classes")).tolist() == ["x", "y", "z é"]
    write_table("short.csv", a=rows[:, 0], c=rows[:, 1])
    assert "has no column 'b'" in refusal("predict", "model.h5", "short.csv", "-o", "out.h5")
    assert "--target must name" in refusal("learn", "train.csv", "-o", "model.h5")


def test_files_with_their_columns_in_another_order():
    write_table("0.csv", a=[1.5], b=[10], w=[2])
    write_table("1.csv", w=[1], b=[20], a=[2.5])
    for name, where in ("*.csv", []), ("{rank}.csv", ["--simulate", 2]):
        assert summary("aggregate", "sum", name, "--weights", "w", *where)["values"] == [5.5, 40]


def test_a_header_says_which_columns_are_a_record_and_blank_lines_are_no_documents():
    users, items, ratings = truth.ratings(20, 10)
    write_table("r.csv", time=users * 0.5, rating=ratings, movieId=items, userId=users)
    assert summary("factorize", "r.csv", "-k", 2, "-o", "out.h5")["n_columns"] == 10
    values = []
    for text in "red fish\ncafé fish\nred café", "red fish\n \ncafe\u0301 fish\nred café\n\n":
        Path("a.txt").write_text(text, "utf-8")
        summary("lsi", "a.txt", "-k", 2, "--max-df", 0.7, "-o", "out.h5")
        values += [truth.read("out.h5", name) for name in ("singular_values", "idf")]
    np.testing.assert_allclose(np.concatenate(values[:2]), np.concatenate(values[2:]))


def test_a_table_of_numbers_is_a_matrix_to_the_commands_that_also_take_records():
    matrix, communities = truth.communities([10, 10], 0.9)
    np.savetxt("graph.csv", matrix, "%d", ",")
    summary("spectral", "graph.csv", "-k", 2, "-o", "out.h5")
    assert abs(np.corrcoef(truth.read("out.h5", "labels"), communities)[0, 1]) == pytest.approx(1)
    assert summary("lsi", "graph.csv", "-k", 2, "-o", "out.h5")["n_columns"] == 20
    assert "--entries" in refusal("factorize", "graph.csv", "-k", 2, "-o", "out.h5")
    np.savetxt("full.csv", truth.blobs(30, 4), delimiter=",")
    assert summary("factorize", "full.csv", "-k", 4, "-o", "out.h5")["rmse"] < 1e-6
