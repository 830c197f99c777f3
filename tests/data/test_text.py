import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gossipml import InputError
from gossipml.data import entries

RATINGS = [(1, 10, 4.5), (2, 10, 0.0), (10, 3, 2.0), (2, 3, 1.5)]


def read(folder, text, needs_value=True, name="records.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    form = entries.RATINGS_FORM if needs_value else entries.EDGES_FORM
    return entries.records_in(str(folder / name), form, needs_value)[0]


def listed(records):
    columns = records.row_names[records.rows], records.column_names[records.columns], records.values
    return list(zip(*(column.tolist() for column in columns), strict=True))


def lines(template):
    return "".join(template.format(*rating) for rating in RATINGS)


@pytest.mark.parametrize(
    "text",
    [
        lines("{},{},{}\n"),
        lines("{}\t{}\t{}\t881250949\r\n"),
        lines("{}::{}::{}::881250949\n"),
        lines("  {}   {} {} \n\n"),
        lines('"{}", "{}", "{}"\n'),
        lines("{}.0|{}.0|{}\n"),
        lines("{};{};{}\n;;\n").replace(".", ","),
        "\ufeffuserId,movieId,rating\n" + lines("{},{},{}\n"),
        "Ratings, May 2024\n\nwho,what,how much\n" + lines("{},{},{}\n"),
        "Ratings of 2024 so far\n" + lines("{} {} {}\n"),
        "# comment\n% another\n" + lines("{} {} {}\n"),
        "Rating;Item ID;User ID\n" + lines("{2};{1};{0}\n"),
        ",user,item,rating\n" + lines("7,{},{},{}\n"),
        ",a,b,c\n" + lines("7,{},{},{}\n"),
        "user_id:token\titem_id:token\trating:float\n" + lines("{}\t{}\t{}\n"),
    ],
)
def test_ratings_as_people_save_them(tmp_path, text):
    assert listed(read(tmp_path, text)) == RATINGS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,\n" + lines("{},{},{}\n"), "line 1: '1,2' is not"),
        ("ann,tea,x\n" * 30 + "bob,tea,4\n" * 40, "line 1: "),
        (lines("{},{},{}\n") + "5,6,nan\n", "line 5: "),
        (lines("{},{},{}\n") + ",6,1\n", "line 5: "),
        (lines("{};{};{}\n") + "5;6;1,234\n", "line 5: "),
        ("item,rating\n1,2\n", "lacks a column"),
        ("1,2,3".encode("utf-16"), "must be UTF-8"),
    ],
)
def test_what_is_no_rating_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_an_empty_field_is_named_by_line_and_column(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*column 2 \(counting from 0\) is empty"):
        read(tmp_path, "1,10,4\n2,10,\n2,11,3\n")


def test_an_accent_typed_in_two_ways_is_one_name(tmp_path):
    records = read(tmp_path, "Zo\u00eb,bob\nann,Zoe\u0308\nann,bob\n", False)
    assert entries.adjacency(records, "edges")[1].tolist() == ["Zo\u00eb", "ann", "bob"]


@pytest.mark.parametrize("heading", ["", "Source,Target\n", "Friends\n\nfrom,to\n", "Friends\n"])
def test_edges_between_names(tmp_path, heading):
    records = read(tmp_path, heading + 'ann,bob\nbob,"Lee, C"\nbob,ann\nann,"Lee, C"\n', False)
    matrix, vertices = entries.adjacency(records, "edges")
    assert vertices.tolist() == ["Lee, C", "ann", "bob"]
    assert (matrix.toarray() == 1 - np.eye(3)).all()


@pytest.mark.parametrize(
    ("text", "vertices"),
    [("0 1\n1 3", [0, 1, 2, 3]), ("1 2\n2 4", [1, 2, 3, 4]), ("7 900\n900 8", [7, 8, 900])],
)
def test_numbered_vertices(tmp_path, text, vertices):
    assert entries.adjacency(read(tmp_path, text, False), "edges")[1].tolist() == vertices


def test_a_time_is_no_weight(tmp_path):
    assert np.isnan(read(tmp_path, "source,target,timestamp\n0,1,1700000000\n", False).values).all()


def test_a_weight_that_is_missing_among_others(tmp_path):
    with pytest.raises(InputError, match="partly missing, but edges has nan between 1 and 2"):
        entries.adjacency(read(tmp_path, "0,1,5\n1,2,\n", False), "edges")


def test_gml_with_a_repeated_edge_and_an_isolated_vertex(tmp_path):
    text = (
        "graph [ node [ id 0 ] node [ id 1 ] node [ id 2 ]"
        + " edge [ source 0 target 1 value 2 ]" * 2
        + "]"
    )
    matrix, _ = entries.adjacency(read(tmp_path, text, False, "graph.gml"), "graph")
    assert matrix.toarray().tolist() == [[0, 2, 0], [2, 0, 0], [0, 0, 0]]


NAMES = st.integers(0, 10**17) | st.from_regex(r"[g-z][g-z]\d", fullmatch=True)


@given(
    st.lists(st.tuples(NAMES, NAMES, st.floats(-1e9, 1e9)), min_size=1, max_size=30),
    st.sampled_from(["\t", ";", ",", "|", " ", "::", ", "]),
)
def test_records_are_read_back(tmp_path_factory, records, separator):
    text = "\n".join(separator.join(map(str, record)) for record in records)
    found = listed(read(tmp_path_factory.getbasetemp(), text))
    assert [(str(a), str(b), x) for a, b, x in found] == [
        (str(a), str(b), x) for a, b, x in records
    ]


@given(st.text('01a,;\t\n "#-.', max_size=60), st.booleans())
def test_any_text_is_read_or_refused(tmp_path_factory, text, needs_value):
    try:
        records = read(tmp_path_factory.getbasetemp(), text, needs_value)
    except InputError as error:
        message = str(error)
    else:
        assert len(records.values) <= text.count("\n") + 1
        return
    assert "records.txt" in message
