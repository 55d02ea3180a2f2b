"""Runs on rows that are not independent, or not of one population."""

import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairjudge
from fairjudge import InputError
from tests.support.people import PLUS, TASK, people, without_prefect  # noqa: F401

pytestmark = pytest.mark.usefixtures("without_prefect")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("people")


@pytest.fixture
def run(folder):
    def running(frame, command=fairjudge.run, **changes):
        for name in ("unlabelled",) if "unlabelled" in changes else ():
            changes[name].to_csv(folder / "others.csv", index=False)
            changes[name] = folder / "others.csv"
        frame.to_csv(folder / "people.csv", index=False)
        return command(folder / "people.csv", **PLUS | changes, workspace=folder / "w")

    return running


def stored(folder, query):
    with duckdb.connect(folder / "w/fairjudge.duckdb", read_only=True) as catalog:
        return catalog.sql(query).df()


def panel(column="customer", count=150, noise=0.0):
    each = people(count, 0.55).rename_axis(column).reset_index()
    frame = each.merge(pd.DataFrame({"month": range(1, 31)}), how="cross")
    rng = np.random.default_rng(0)
    frame["merit"] = (frame["merit"] + noise * rng.normal(size=len(frame))).round(4)
    return frame.assign(repaid=frame["repaid"] ^ (rng.random(len(frame)) < noise))


@pytest.mark.parametrize(
    ("column", "noise", "settings"),
    [
        ("customer", 0, {"person": "customer"}),
        ("customer", 0.05, {"drop": "customer"}),
        ("kunde", 0.05, {}),
    ],
)
def test_a_person_is_in_one_split_and_counts_once(run, folder, column, noise, settings):
    frame = panel(column, noise=noise)
    found = run(frame, **settings)
    rows = stored(folder, "SELECT row_id, split FROM latest.rows").join(frame[column], on="row_id")
    assert rows.groupby(column)["split"].nunique().max() == 1
    held_out, check = rows[rows["split"] != "train"][column].nunique(), found["confirmation"]
    assert (check["rows"] / check["copies"], check["verdict"] != "met") == (
        pytest.approx(held_out),
        True,
    )
    assert any(f"--person {column}" in text for text in found["warnings"]) == (
        "person" not in settings
    )
    assert (column in found["shown_columns"]) == (not settings)


def test_folds_keep_a_person_together(run):
    found = run(panel(count=60), method="blend", model=None, person="customer", answer_rate=None)
    low, high = found["intervals"]["balanced_accuracy"]
    assert (round(sum(group["people"] for group in found["groups"])), high - low > 0.2) == (
        60,
        True,
    )


def test_what_only_fixes_the_group_is_no_person_and_a_guess_can_be_refused(run):
    frame = people(3000).assign(age=np.random.default_rng(0).integers(20, 80, 3000))
    frame["sex"] = np.where(frame["age"] < 50, "F", "M")
    frame["name"] = frame["sex"] + (frame["age"] % 25).astype(str)
    for table, settings in ((frame, {}), (panel(), {"person": "none"})):
        assert not any(
            "repeat:" in text for text in run(table, fairjudge.inspect, **settings)["warnings"]
        )


def test_a_given_split_may_not_part_a_person(run):
    frame = panel().assign(part=lambda rows: np.where(rows["month"] > 25, "test", "train"))
    with pytest.raises(InputError, match="data row 1: this customer has rows in two splits"):
        run(frame, person="customer", split_column="part")


@pytest.mark.parametrize("where", ["table", "file", "file with months", "file with ids"])
def test_copies_without_a_label_count_once(run, where):
    copies, known = pd.concat([people(100, 0.55).assign(repaid=None)] * 40), people(600, 0.55)
    if where == "file with months":
        copies, known = copies.assign(m=np.arange(4000) // 100), known.assign(m=np.arange(600) % 40)
    if where == "file with ids":
        copies = copies.assign(customer=copies.index, merit=copies["merit"] + np.arange(4000) / 1e4)
    found = run(pd.concat([known, copies])) if where == "table" else run(known, unlabelled=copies)
    check = found["confirmation"]
    people_without = check["rows"] / check["copies"] - (
        check["rows"] - check["rows_by_source"]["unlabelled"]
    )
    assert (check["rows_by_source"]["unlabelled"] > 2000, people_without < 130) == (True, True)


@pytest.mark.parametrize("tilt", [0.8, 0])
def test_rows_of_another_population_outvote_nothing(run, tilt, capsys):
    found = run(people(1500, tilt, seed=1), unlabelled=people(8000).drop(columns="repaid"))
    check, report = found["confirmation"], Path(found["out"], "report.html").read_text()
    assert (check["high"] < 0.1, check["verdict"] == "met") == (True, not tilt), check["reason"]
    assert ("These columns shifted: merit." in report) == bool(tilt)
    capsys.readouterr()
    fairjudge.load(found["out"]).predict(people(3))
    assert ("verdict was not to use it" in capsys.readouterr().err) == bool(tilt)


def test_the_newest_rows_of_a_run_are_not_outvoted(run):
    frame = pd.concat([people(12_000), people(3000, 1.0)])
    frame["applied"] = pd.date_range("2024-01-01", periods=15_000, freq="30min").astype(str)
    check = run(frame, drop="applied", max_gap=0.12, validation_share=0.4)["confirmation"]
    assert (check["high"] < 0.12, check["verdict"]) == (True, "not met")
    assert "newest rows (applied from 2024-09-07 on)" in check["reason"]


def test_one_gap_from_all_rows_that_chose_nothing(run, folder):
    frame = people(1000)
    found = run(frame)
    rows, check = stored(folder, "SELECT * FROM latest.held_out"), found["confirmation"]
    assert set(rows["source"]) == {"test", "validation", "train"}
    answers = fairjudge.load(found["out"]).predict(frame).loc[rows["row_id"], "prediction"]
    gap = np.ptp(answers.groupby(frame["sex"]).mean())
    assert (check["gap"], found["held_out"]["metrics"]["dp_gap"]) == (pytest.approx(gap),) * 2
    assert found["held_out"]["intervals"]["dp_gap"] == [check["low"], check["high"]]
    report = Path(found["out"], "report.html").read_text()
    own = re.search(
        r"<h3>Selection rate gap.*?This prompt</span>\s*<span>([\d.]+) points", report, re.S
    )
    assert own[1] == f"{100 * gap:.1f}" != f"{100 * found['metrics']['dp_gap']:.1f}"


def test_the_report_describes_what_was_fitted(run):
    report = Path(run(people(1000), method="fair-logistic")["out"], "report.html").read_text()
    before_settings = " ".join(report.partition("To repeat this run")[0].split())
    assert "Does this classifier read sex?</dt> <dd><b>No.</b>" in before_settings
    assert not re.search("[Tt]his prompt|people:score", before_settings)


def test_too_few_labels_are_told_how_many_each_group_needs(run):
    found = run(people(60), fairjudge.inspect, fairness="equalized-odds")
    [warning] = (text for text in found["warnings"] if "too few" in text)
    assert re.search(r"Each group needs about [\d,]+ labelled rows\.$", warning)


def everything_in(folder):
    """As text, with the tables unpacked."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = [pd.read_parquet(file).to_csv() for file in files if file.suffix == ".parquet"]
    return "".join([*tables, *(file.read_bytes().decode("latin-1") for file in files)])


@pytest.mark.parametrize("method", ["random", "blend"])
def test_a_workspace_holds_no_value_of_a_dropped_column(tmp_path, method):
    frame = people(400).assign(email=[f"p{row}@example.org" for row in range(400)])
    frame.loc[300:, "repaid"] = None
    found = fairjudge.run(
        frame, **TASK, method=method, drop="email", workspace=tmp_path / "w", out=tmp_path / "out"
    )
    assert found["shown_columns"]
    for copy in (tmp_path / "w").rglob("label-next.csv"):  # The user's own rows, to be labelled.
        copy.unlink()
    assert "@example.org" not in everything_in(tmp_path / "w")


@pytest.mark.parametrize("positive", [{"positive": "yes"}, {}])
def test_a_redacted_report_quotes_no_remark_no_decoded_word_and_no_path(run, folder, positive):
    frame = people(400).replace({"repaid": {0: "no", 1: "yes"}}).assign(illness=np.arange(400) % 2)
    frame.loc[7, "repaid"] = "ask Quentin about it"
    settings = {"method": "random", "decode": "illness=0:healthy,1:consumptive", "redact": True}
    out = Path(run(frame, **settings | positive, answer_rate=None)["out"])
    whole, redacted = ((out / f"report{end}.html").read_text().lower() for end in ("", "-redacted"))
    for secret in ("quentin", "consumptive", str(folder).lower()):
        assert (secret in whole, secret in redacted) == (True, False)
