import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gossipml import InputError
from gossipml.data.links import read_links


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2",
        "\ufeffsource,target\r\n0,1\r\n\r\n1,2\r\n,\r\n",
        'Our network, 2 links\n\n"from";"to"\n"0";"1"\n"1";"2"\n',
        "# a comment\n0\t1\t{}\n1\t2\t0.5 # another\n",
        "1 2\n2 3\n",
        "0.0, 1.0\n1.0, 2.0\n",
        "0.000e+00 1.000e+00\n1.000e+00 2.000e+00\n",
        "0 -> 1\n1->0\n1 -- 2\n",
    ],
)
def test_as_people_save_it(folder, text):
    (folder / "links").write_text(text, newline="")
    assert sorted(read_links("links", 3).tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1\n2\n", "line 2"),
        ("0 1\n1 2.5", "line 2"),
        ("0 1\nb c", "line 2"),
        ("a b", "no links"),
        ("from,to\nn/a,1\n1,2", "line 2"),
        ("0 -1", "node -1"),
        ("0 3", "node 3"),
    ],
)
def test_mistakes_are_named(folder, text, cause):
    (folder / "links").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_links("links", 3)


@given(st.text('0123 ,;->.#\n\tx"') | st.text())
def test_any_text_gives_links_in_range_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("links") / "links"
    path.write_text(text)
    with contextlib.suppress(InputError):
        assert set(read_links(str(path), 4).flat) <= {0, 1, 2, 3}
