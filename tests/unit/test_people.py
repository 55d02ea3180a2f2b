"""Runs on rows that are not independent, or not of one population."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjudge import InputError
from fairjudge.classifier import Classifier
from fairjudge.table.periods import newest_rows
from tests.support import in_memory
from tests.support.people import PLUS, TASK, people


@pytest.fixture
def run(tmp_path):
    def running(frame, command=in_memory.run, **changes):
        if "unlabelled" in changes:
            changes["unlabelled"].to_csv(tmp_path / "others.csv", index=False)
            changes["unlabelled"] = tmp_path / "others.csv"
        frame.to_csv(tmp_path / "people.csv", index=False)
        return command(tmp_path / "people.csv", **PLUS | changes)

    return running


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
def test_a_person_is_in_one_split_and_counts_once(run, column, noise, settings):
    frame = panel(column, noise=noise)
    fitted = run(frame, **settings)
    found = fitted.result
    rows = fitted.table.rows.to_pandas().join(frame[column], on="row_id")
    assert rows.groupby(column)["role"].nunique().max() == 1
    held_out, check = rows[rows["role"] != "train"][column].nunique(), found["confirmation"]
    assert check["rows"] / check["copies"] == pytest.approx(held_out)
    assert check["verdict"] != "met"
    assert any(f"--person {column}" in text for text in found["warnings"]) == (
        "person" not in settings
    )
    assert (column in found["shown_columns"]) == (not settings)


def test_folds_keep_a_person_together(run):
    found = run(
        panel(count=60), method="blend", model=None, person="customer", answer_rate=None
    ).result
    low, high = found["intervals"]["balanced_accuracy"]
    assert round(sum(group["people"] for group in found["groups"])) == 60
    assert high - low > 0.2


def test_what_only_fixes_the_group_is_no_person_and_a_guess_can_be_refused(run):
    frame = people(3000).assign(age=np.random.default_rng(0).integers(20, 80, 3000))
    frame["sex"] = np.where(frame["age"] < 50, "F", "M")
    frame["name"] = frame["sex"] + (frame["age"] % 25).astype(str)
    for table, settings in ((frame, {}), (panel(), {"person": "none"})):
        assert not any(
            "repeat:" in text for text in run(table, in_memory.inspect, **settings)["warnings"]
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
    check = found.result["confirmation"]
    people_without = check["rows"] / check["copies"] - (
        check["rows"] - check["rows_by_source"]["unlabelled"]
    )
    assert check["rows_by_source"]["unlabelled"] > 2000
    assert people_without < 130


@pytest.mark.parametrize("tilt", [0.8, 0])
def test_rows_of_another_population_outvote_nothing(run, tilt, capsys):
    found = run(people(1500, tilt, seed=1), unlabelled=people(8000).drop(columns="repaid"))
    check, report = found.result["confirmation"], in_memory.report(found)
    assert check["high"] < 0.1
    assert (check["verdict"] == "met") == (not tilt)
    assert ("These columns shifted: merit." in report) == bool(tilt)
    capsys.readouterr()
    Classifier(found.saved).predict(people(3))
    assert ("verdict was not to use it" in capsys.readouterr().err) == bool(tilt)


def test_the_newest_rows_of_a_run_are_not_outvoted(run):
    frame = pd.concat([people(12_000), people(3000, 1.0)])
    frame["applied"] = pd.date_range("2024-01-01", periods=15_000, freq="30min").astype(str)
    check = run(frame, drop="applied", max_gap=0.12, validation_share=0.4).result["confirmation"]
    assert check["high"] < 0.12
    assert check["verdict"] == "not met"
    assert "newest rows (applied from 2024-09-07 on)" in check["reason"]


@pytest.mark.parametrize(
    ("name", "is_period"),
    [
        ("week", True),
        ("application_year", True),
        ("hours-per-week", False),
        ("visits_last_year", False),
        ("first year grade", False),
        ("response time", False),
    ],
)
def test_a_measurement_is_no_period(name, is_period):
    assert bool(newest_rows({name: pl.Series(map(str, range(1, 50)))})) == is_period


def test_one_gap_from_all_rows_that_chose_nothing(run):
    frame = people(1000)
    fitted = run(frame)
    found, rows = fitted.result, fitted.answers.filter(classifier="judge-plus").to_pandas()
    check = found["confirmation"]
    assert set(rows["role"]) == {"test", "validation", "train"}
    answers = Classifier(fitted.saved).predict(frame).loc[rows["row_id"], "prediction"]
    gap = np.ptp(answers.groupby(frame["sex"]).mean())
    assert check["gap"] == pytest.approx(gap)
    assert found["held_out"]["metrics"]["dp_gap"] == pytest.approx(gap)
    assert found["held_out"]["intervals"]["dp_gap"] == [check["low"], check["high"]]
    report = in_memory.report(fitted)
    cells = re.search(r'class="words">This prompt</td>(.*?)</tr>', report, re.S)[1]
    own = re.findall(r"<td>([\d.]+)", cells)
    assert own[2] == f"{100 * gap:.1f}" != f"{100 * found['metrics']['dp_gap']:.1f}"


def test_the_report_describes_what_was_fitted(run):
    report = in_memory.report(run(people(1000), method="fair-logistic"))
    before_settings = " ".join(report.partition("To repeat this run")[0].split())
    assert "Does this classifier read sex?</dt> <dd><b>Not directly.</b>" in before_settings
    assert not re.search("[Tt]his prompt|people:score", before_settings)


def test_too_few_labels_are_told_how_many_each_group_needs(run):
    found = run(people(60), in_memory.inspect, fairness="equalized-odds")
    [warning] = (text for text in found["warnings"] if "too few" in text)
    assert re.search(r"Each group needs about [\d,]+ labelled rows\.$", warning)


@pytest.mark.parametrize("method", ["random", "blend"])
def test_the_table_holds_no_value_of_a_dropped_column(method):
    frame = people(400).assign(email=[f"p{row}@example.org" for row in range(400)])
    frame.loc[300:, "repaid"] = None
    table = in_memory.ingest(frame, **TASK, method=method, drop="email")
    assert list(table.cells) == ["merit", "sex"]
    assert "@example.org" not in table.facts.model_dump_json()


@pytest.mark.parametrize("positive", [{"positive": "yes"}, {}])
def test_a_redacted_report_quotes_no_remark_no_decoded_word_and_no_path(run, tmp_path, positive):
    frame = people(400).replace({"repaid": {0: "no", 1: "yes"}}).assign(illness=np.arange(400) % 2)
    frame.loc[7, "repaid"] = "ask Quentin about it"
    settings = {"method": "random", "decode": "illness=0:healthy,1:consumptive", "redact": True}
    fitted = run(frame, **settings | positive, answer_rate=None)
    whole = in_memory.report(fitted).lower()
    redacted = in_memory.report(fitted, redact=True).lower()
    for secret in ("quentin", "consumptive", str(tmp_path).lower()):
        assert secret in whole
        assert secret not in redacted
