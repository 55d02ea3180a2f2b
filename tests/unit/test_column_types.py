"""New values are read as the run's table spelled them, or get a note."""

import io
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjudge import InputError
from fairjudge.connectors.tables.reader import read_table
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.table.column import Column, learn_columns
from fairjudge.table.formats import NumberFormat

NOTE = object()


def learned(values, had_commas=False):
    cells = {"x": pl.Series(values)}
    column = learn_columns(cells, comma_columns=["x"] if had_commas else [])["x"]
    return Column.model_validate_json(column.model_dump_json())


@pytest.mark.parametrize(
    ("values", "new", "expected"),
    [
        (["0.00001", "0.5"], "2e-05", "0.00002"),
        (["+10", "+3", "-4"], "7", "+7"),
        (["007", "120"], "9", "009"),
        (["1.50", "2.25"], "3.0", "3.00"),
        (["1", "2", "007"], "7", "007"),
        (["1", "1.7"], "3.0", "3"),
        (["1.50"], "-0.125", "-0.125"),
        (["45,250", "900"], "46250", "46,250"),
        (["10716", "48993"], "10,716", "10716"),
        (["10716", "48993"], "10\u00a0716", "10716"),
        (["$1,200.00", "$80.50"], "1300", "$1,300.00"),
        (["10716", "48993"], "10.716", NOTE),
        (["10716", "48993"], "1.07E+04", NOTE),
        (["9100000577796243"], "9100000000000000.0", NOTE),
        (["1.25", "2.5"], "1,250", NOTE),
        (["15%", "20%"], "0.15", NOTE),
        (["1", "2"], "old", NOTE),
        (["2024-01-05"], "2024-01-31T00:00:00.000", "2024-01-31"),
        (["2024-01-05"], "31/01/2024", "2024-01-31"),
        (["2024-01-05"], "5 Jan 2024", "2024-01-05"),
        (["2024-01-05"], "05/01/2024", NOTE),
        (["2024-01-05"], "45296", NOTE),
        (["2024-01-05"], "2024-01-05 10:30:00", NOTE),
        (["1/31/2024", "12/5/2023"], "2024-02-03", "2/3/2024"),
        (["01/02/2024"], "03/04/2024", "03/04/2024"),
        (["01/02/2024"], "2024-04-03", NOTE),
        (["2024-01-05T10:00:00Z"], "2024-03-01 09:30:00+00:00", "2024-03-01T09:30:00Z"),
        (["2024-01-05T10:00:00Z"], "2024-03-01 09:30:00+01:00", NOTE),
        (["2024-01", "2024-02"], "Mar-24", "2024-03"),
        (["Leeds", "Zürich"] * 60, "LEEDS", "Leeds"),
        (["Leeds", "Zürich"] * 60, "Zu\u0308rich", "Zürich"),
        (["Leeds", "New York"] * 60, "New\u00a0York", "New York"),
        (["TRUE", "FALSE"] * 60, "true", "TRUE"),
        (["Leeds", "Zürich"] * 60, "ZÃ¼rich", NOTE),
        (["Café au lait", "Tea for two"], "Cafe\u0301\u00a0noir", "Café noir"),
    ],
)
def test_a_new_value(values, new, expected):
    text, doubt = learned(values).read([new])[new]
    assert (NOTE if doubt else text) == expected


def test_a_run_with_decimal_commas_takes_them_from_a_server_too():
    assert learned(["1.25", "3.5"], had_commas=True).read(["1.200,5"])["1.200,5"].text == "1200.5"


def _time(form):
    return lambda n: (datetime(2024, 1, 13) + timedelta(hours=7 * n)).strftime(form)


FORMS = [
    *(
        "{:03}".format,
        "{:+}".format,
        "{:,}".format,
        lambda n: f"{n / 10**7:.7f}",
        lambda n: f"{n / 8:.2f}",
    ),
    *(lambda n: str(n / 8), lambda n: f"{n / 10**7:.1e}", lambda n: str(n % 2 == 0).upper()),
    *map(_time, ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M"]),
]


@given(st.sampled_from(FORMS), st.lists(st.integers(0, 10**4), min_size=2, max_size=20))
def test_the_runs_own_values_come_back_through_any_frame(form, numbers):
    values = [form(number) for number in numbers] * 2
    kind, content = learned(values), pd.DataFrame({"x": values}).to_csv(index=False).encode()
    frames = [
        pd.DataFrame({"x": values}),
        pd.read_csv(io.BytesIO(content), thousands=","),
        pl.read_csv(content, try_parse_dates=True),
    ]
    for frame in frames:
        cells = read_frame(frame).columns["x"].to_pylist()
        read = kind.read(list(set(cells)))
        assert [read[cell] for cell in cells] == [(value, None) for value in values]


@given(
    st.lists(st.text("0123456789+-.,e:/ TZ%$a", min_size=1, max_size=12), min_size=1, max_size=8)
)
def test_whatever_a_run_held_is_read_as_itself(values):
    read = learned(values * 2).read(values)
    assert [read[value].text for value in values] == values


@pytest.mark.parametrize(
    "trait",
    [
        *({}, {"digits": 2}, {"decimals": 1}, {"thousands": " "}, {"plus": "+"}),
        *({"prefix": "$"}, {"suffix": "%"}, {"suffix": " €"}, {"had_commas": True}),
    ],
    ids=str,
)
@given(st.lists(st.from_regex(r"-?[0-9]{0,5}([.,][0-9]{0,3})?", fullmatch=True), max_size=5))
def test_many_numbers_are_written_as_each_would_be(trait, values):
    form, values = NumberFormat(**trait), [*values, "0", "7", "0.5", "1234", "9" * 41]
    assert form.write_all(values) == {value: form.write(value) for value in values}


@pytest.mark.parametrize(
    ("content", "known", "message"),
    [
        ('a,y\n"45,250",1\n"46,250",1\n"52,00",0\n', None, "52,00 in column a"),
        ("a;y\n45.250;1\n46.250;1\n52,00;0\n", None, "52,00 in column a"),
        ("x;a\n1,25;10.716\n", (), "10.716 in column a could have"),
        ("x,city\n1,York\n2,New York\0\n", None, "line 3: it holds a NUL"),
    ],
    ids=range(4),
)
def test_no_odd_cell_decides_in_silence(tmp_path, content, known, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", [], comma_columns=known)
