"""A scorecard answers whole columns at once, and needs few packages to do so."""

import csv
import gc
import io
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from packaging.requirements import Requirement
from polars.testing import assert_frame_equal

import fairjudge
from fairjudge.cli import main
from fairjudge.connectors.tables.export import write_predictions, write_rows
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.connectors.tracking.packaging import requirements
from fairjudge.model.features import Categories, Number, Steps
from fairjudge.table.coded import Coded
from fairjudge.table.formats import NumberFormat
from fairjudge.table.parsers import NumberParser
from tests.support import in_memory, messy

ODD_CELLS = ["", "n/a", "abc", "Total", "-5", "1e99", "007", "$52,000", "41.50", "12,5", "=1+1"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorecard")
    rows = messy.clean(400, 0).assign(region=["north", "south", "west", None] * 100)
    fitted = in_memory.run(
        rows, label="approved", group="sex", method="logistic", compare="none", model=None
    )
    fitted.saved.write(folder)
    rows.to_csv(folder / "rows.csv", index=False)
    return folder


def odd_rows(count):
    rng = np.random.default_rng(1)
    rows = messy.clean(count, 1).astype(str).assign(region=rng.choice(["north", "WEST"], count))
    return rows.mask(rng.random(rows.shape) < 0.15, rng.choice(ODD_CELLS, rows.shape))


def test_a_row_gets_the_same_answer_alone_and_among_others(run):
    classifier = fairjudge.load(run)
    rows = odd_rows(60)
    together = classifier.predict(pa.table(rows), reasons=2).drop(columns="row_id")
    assert 0 < together["answer"].isna().sum() < 50
    for place, row in enumerate(rows.to_dict("records")):
        alone = classifier.predict(row, reasons=2).drop(columns="row_id")
        assert alone.iloc[0].dropna().to_dict() == together.iloc[place].dropna().to_dict()


def test_a_block_is_freed_without_the_garbage_collector(run):
    """The command collects garbage seldom, so a cycle would make its memory grow with the rows."""
    classifier = fairjudge.load(run)
    rows = pa.table(odd_rows(100))

    def live_columns():
        return sum(type(thing) is Coded for thing in gc.get_objects())

    gc.collect()
    before = live_columns()
    gc.disable()
    try:
        classifier.answer_table(read_frame(rows), reasons=2)
        assert live_columns() == before
    finally:
        gc.enable()


def test_a_file_gets_the_answers_of_its_frame(run, tmp_path):
    rows = odd_rows(1000).replace("12,5", "12.5")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    out = tmp_path / "answers.csv"
    assert main(["predict", str(run), str(tmp_path / "rows.csv"), "--out", str(out)]) == 0
    written = pl.read_csv(out, infer_schema_length=None)
    expected = fairjudge.load(run).predict(pl.DataFrame(pa.table(rows)))
    assert_frame_equal(written[expected.columns], expected, check_exact=True)


@pytest.mark.parametrize(
    "encoding",
    [
        Categories("x", ["1", "abc", "missing"]),
        Number("x", 2.0, 3.0, [1.0, 2.5], ["0", "2", "missing"], NumberParser()),
        Steps("x", [-1.0, 1.0, 1.0, 2.5], [0.3, 0.4, 0.1, 0.5], NumberParser()),
        Steps("x", [], [], NumberParser()),
        Steps("x", [0.5], [0.7]),
    ],
)
def test_looking_points_up_equals_weighing_the_features(encoding):
    cells = ["1", "-1", "-7", "2.5", "2.6", "1e300", "abc", "missing", "", "inf", "-inf", "(3)"]
    weights = np.random.default_rng(0).normal(size=(encoding.width, 3))
    assert_allclose(encoding.weigh(cells, weights), encoding.encode(cells) @ weights, rtol=1e-12)


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_a_number_that_is_passed_over_as_plain_would_stay_as_it_is(decimals, is_whole):
    written = NumberFormat(decimals=decimals, is_whole=is_whole)
    wholes = ["0", "-0", "7", "-7", "07", "1200", "9" * 15, "9" * 17]
    values = [whole + end for whole in wholes for end in ("", ".0", ".00", ".5", ".50", ".125")]
    plain = set(values) - set(written.not_plain(values))
    assert plain
    assert all(written.write(value) == value for value in plain)
    assert not any(map(written.doubt_about, plain))


def test_columns_are_written_as_the_csv_module_writes_rows():
    cells = [*ODD_CELLS, "+1.5e3", "-x", "@a", 'say "so"', "two\nlines", "a\rb", "é", "-"]
    grid = read_frame({"a": cells, "*": cells[::-1]})
    answers = pa.table({"answer": ["-x"] * len(cells), "answer_note": [None] * len(cells)})
    by_column = io.StringIO()
    by_row = io.StringIO()
    write_predictions(by_column, grid, answers)
    write_rows(by_row, grid, list(range(len(cells))))
    written = list(csv.reader(io.StringIO(by_column.getvalue(), newline="")))
    expected = list(csv.reader(io.StringIO(by_row.getvalue(), newline="")))
    assert [row[1:-1] for row in written] == expected
    assert {row[0] for row in written[1:]} == {"'-x"}


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_predict_with_a_scorecard_imports_no_heavy_package(run, tmp_path):
    command = ["predict", run, run / "rows.csv", "--out", tmp_path / "a.csv", "--reasons", 4]
    imported = python(
        "import sys; from fairjudge.cli import main;"
        f"assert main({list(map(str, command))}) == 0; print(*sys.modules)"
    )
    heavy = {"torch", "prefect", "mlflow", "sklearn", "scipy", "duckdb", "sqlalchemy"}
    assert not heavy & set(imported)


def names_in(lines):
    return {requirement.name for requirement in map(Requirement, lines) if not requirement.marker}


def test_a_scorecard_is_served_without_the_packages_that_it_does_not_list(run):
    listed = names_in(requirements(fairjudge.load(run).saved))
    brought = names_in(line for name in listed for line in requires(name) or [])
    absent = names_in(requires("fairjudge")) - listed - brought
    modules = [module for module, names in packages_distributions().items() if absent >= {*names}]
    assert {"torch", "prefect", "sklearn", "scipy", "duckdb"} <= set(modules)
    [answer] = python(
        f"import sys; sys.modules.update(dict.fromkeys({modules}));"
        "from fairjudge.pyfunc import _load_pyfunc;"
        "row = dict(pay=70000, debt=30, joined=2400, region='north', sex='F');"
        f"print(_load_pyfunc({str(run)!r}).predict(row, dict(reasons=2))['answer'][0])"
    )
    assert answer == "yes"
