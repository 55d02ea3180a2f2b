"""Audits of tables as people have them: scores, counts, odd answers, small groups and periods."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import balanced_accuracy_score

from fairjudge import InputError
from fairjudge.report.page import render_audit
from tests.support import scores
from tests.support.audits import audited
from tests.support.people import people

# The worked example of New York City's rule on bias audits, 6 RCNY § 5-301(b): applicants, those
# selected, and the impact ratio that it prints.
RULE_BY_RACE = {
    "Hispanic": (408, 204, 0.97),
    "White": (797, 412, 1.00),
    "Black": (390, 170, 0.84),
    "Pacific Islander": (119, 52, 0.85),
    "Asian": (616, 302, 0.95),
    "Native American": (41, 18, 0.85),
    "Two or more": (213, 96, 0.87),
}
RULE_BY_BOTH = {
    ("Male", "Hispanic"): (205, 90, 0.841),
    ("Male", "White"): (412, 215, 1.000),
    ("Male", "Black"): (226, 95, 0.806),
    ("Male", "Pacific Islander"): (87, 37, 0.815),
    ("Male", "Asian"): (321, 167, 0.997),
    ("Male", "Native American"): (24, 11, 0.878),
    ("Male", "Two or more"): (115, 52, 0.866),
    ("Female", "Hispanic"): (190, 82, 0.827),
    ("Female", "White"): (385, 197, 0.981),
    ("Female", "Black"): (164, 75, 0.876),
    ("Female", "Pacific Islander"): (32, 15, 0.898),
    ("Female", "Asian"): (295, 135, 0.877),
    ("Female", "Native American"): (17, 7, 0.789),
    ("Female", "Two or more"): (98, 44, 0.860),
}


def audit(frame, **changes):
    return audited(frame, **{"prediction": "said", "group": "sex"} | changes).result


@pytest.fixture
def weeks():
    """From week 10 on, men are favoured."""
    frame = scores.table(3000, groups=("F", "M", "X"))
    week = np.random.default_rng(0).integers(8, 12, len(frame))
    lean = (week >= 10) * (frame["sex"] == "M")
    return frame.assign(week=[f"week {n}" for n in week], said=(frame["x"] + lean > 0) * 1)


def counted(cells, columns=("sex",)):
    """`cells` has each category's people, and how many of them get a yes."""
    rows = [
        (*np.atleast_1d(names), said, count)
        for names, (total, some, *_) in cells.items()
        for said, count in (("yes", some), ("no", total - some))
    ]
    return pd.DataFrame(rows, columns=[*columns, "said", "n"])


def rows_of(cells, columns=("sex",)):
    frame = counted(cells, columns)
    return frame.loc[frame.index.repeat(frame["n"])].drop(columns="n").reset_index(drop=True)


def report_of(found):
    return " ".join(render_audit(found).split())


def lines_of(found, column):
    return {line["category"]: line for line in found["impact_ratios"] if line["column"] == column}


def test_it_imports_neither_prefect_nor_mlflow():
    code = "import sys, fairjudge.auditing.audit; print({'prefect', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_it_writes_nothing(weeks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audit(weeks, workspace=tmp_path / "workspace", out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_the_figures_are_fairlearns(weeks):
    found = audit(weeks, label="ok", by="week", max_gap=0.1)
    parts = {part["segment"]: part for part in found["segments"]}
    assert list(parts) == ["week 8", "week 9", "week 10", "week 11"]
    for figures, rows in [(found, weeks), (parts["week 9"], weeks[weeks["week"] == "week 9"])]:
        given = (rows["ok"] == "yes") * 1, rows["said"]
        expected = {
            "dp_gap": fairlearn.demographic_parity_difference,
            "dp_ratio": fairlearn.demographic_parity_ratio,
            "eo_gap": fairlearn.equalized_odds_difference,
            "eo_ratio": fairlearn.equalized_odds_ratio,
            "opportunity_gap": fairlearn.equal_opportunity_difference,
            "fpr_gap": fairlearn.false_positive_rate_difference,
        }
        for name, measure in expected.items():
            assert figures["metrics"][name] == pytest.approx(
                measure(*given, sensitive_features=rows["sex"])
            )
        assert figures["metrics"]["balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(*given)
        )
        low, high = figures["intervals"]["dp_ratio"]
        assert low < figures["metrics"]["dp_ratio"] <= high
    assert found["confirmation"]["verdict"] == "not met"
    assert parts["week 11"]["confirmation"]["verdict"] == "not met"
    assert "<polyline" in report_of(found)


def test_what_needs_no_label_is_measured_on_all_rows(weeks):
    weeks.loc[1000:, "ok"] = None
    without, partly = audit(weeks)["metrics"], audit(weeks, label="ok")["metrics"]
    gap = np.ptp(weeks.groupby("sex")["said"].mean())
    assert without["dp_gap"] == pytest.approx(gap)
    assert without["accuracy"] is None
    assert partly["dp_gap"] == pytest.approx(gap)
    is_right = (weeks["ok"] == "yes") == weeks["said"]
    assert partly["accuracy"] == pytest.approx(is_right[:1000].mean())


def test_one_answer_for_all_meets_no_limit(weeks):
    found = audit(weeks.assign(said="no"), max_gap=0.1)
    assert found["collapsed"]
    assert found["confirmation"]["verdict"] == "not met"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prediction": None}, "--prediction"),
        ({"prediction": "x", "label": "ok"}, "--cutoff"),
        ({"fairness": "equalized-odds"}, "needs labels"),
        ({"by": "x"}, "the limit is 100"),
        ({"label": "said"}, "different columns"),
    ],
)
def test_an_audit_that_makes_no_sense(weeks, changes, message):
    with pytest.raises(InputError, match=message):
        audit(weeks, **changes)


@pytest.mark.parametrize("spellings", [['["yes"]'], ["Y", "yes", "Yes."]])
def test_labels_are_read_as_in_a_run(weeks, spellings):
    written = weeks["ok"].where(weeks["ok"] == "no", np.resize(spellings, len(weeks)))
    found = audit(weeks.assign(ok=written), label="ok")
    assert found["data"]["labels"] == ["no", "yes"]
    assert found["metrics"] == audit(weeks, label="ok")["metrics"]


def test_a_word_for_no_label_yet_is_no_class(weeks):
    weeks.loc[1000:, "ok"] = "TBD"
    with pytest.raises(InputError, match="--missing=tbd"):
        audit(weeks, label="ok")
    assert audit(weeks, label="ok", missing="tbd")["data"]["labelled_rows"] == 1000


@pytest.mark.parametrize("form", ["${:,}.00", "{:,} points", "{}%"])
def test_scores_may_be_written_as_amounts(form):
    amounts = np.random.default_rng(0).integers(500, 5000, 200)
    frame = pd.DataFrame({"said": [form.format(n) for n in amounts], "sex": ["F", "M"] * 100})
    assert audit(frame, cutoff="median")["cutoff"]["value"] == np.median(amounts)


@pytest.mark.parametrize("seed", range(5))
def test_the_median_of_counts_is_that_of_their_people(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"said": rng.random(8).round(2), "n": rng.integers(1, 4, 8)})
    found = audit(frame.assign(sex=["F", "M"] * 4), count="n", cutoff="median")
    assert found["cutoff"]["value"] == np.median(frame["said"].repeat(frame["n"]))


def test_many_days_that_could_be_read_either_way_are_refused():
    days = pd.date_range("2010-01-01", periods=120, freq="MS").strftime("%m/%d/%Y")
    with pytest.raises(InputError, match="its day or its month first"):
        audit(rows_of({"F": (60, 30), "M": (60, 30)}).assign(day=days), by="day")


def test_the_impact_ratios_are_those_of_the_rules_worked_example():
    found = audit(counted(RULE_BY_BOTH, ["sex", "race"]), group=["sex", "race"], count="n")
    lines = lines_of(found, "sex & race")
    for (sex, race), (total, some, ratio) in RULE_BY_BOTH.items():
        line = lines[f"{sex} & {race}"]
        assert line["people"] == total
        assert line["selected"] == some
        assert round(line["impact_ratio"], 3) == ratio
        assert line["low"] <= line["impact_ratio"] <= line["high"]
    lines = lines_of(audit(counted(RULE_BY_RACE, ["race"]), group="race", count="n"), "race")
    assert [round(lines[race]["impact_ratio"], 2) for race in RULE_BY_RACE] == [
        ratio for *_, ratio in RULE_BY_RACE.values()
    ]


def test_the_first_screen_names_the_column_that_breaks_the_limit_alone():
    cells = {(sex, race): (60, some) for sex, some in (("F", 24), ("M", 38)) for race in "ABCDE"}
    found = audit(rows_of(cells, ["sex", "race"]), group=["sex", "race"], min_ratio=0.8)
    first_screen = report_of(found).partition("</section>")[0]
    assert found["intervals"]["dp_ratio"][1] > 0.8
    assert "Not met" in first_screen
    assert re.findall(r"By (\w+) alone, the limit is clearly broken", first_screen) == ["sex"]


def test_scores_at_the_median_with_unknowns_and_a_small_category():
    rng, count = np.random.default_rng(0), 3001
    frame = pd.DataFrame({"sex": rng.choice(["F", "M", None], count, p=[0.45, 0.45, 0.1])})
    frame["race"] = rng.choice(["A", "B", "C", "NA"], count, p=[0.6, 0.3, 0.01, 0.09])
    frame["said"] = (
        rng.normal(60, 10, count) + 4 * (frame["sex"] == "M") + 30 * (frame["race"] == "C")
    ).round()
    found = audit(frame, group=["sex", "race"], cutoff="median", min_share=0.02, min_ratio=0.8)
    frame = frame.replace("NA", None).assign(above=frame["said"] > frame["said"].median())
    for columns in (["sex"], ["race"], ["sex", "race"]):
        lines, groups = lines_of(found, " & ".join(columns)), frame.groupby(columns)["above"]
        rates, is_compared = groups.mean(), groups.size() >= 0.02 * groups.size().sum()
        assert lines.pop("(unknown)")["people"] == frame[columns].isna().any(axis=1).sum()
        assert [line["rate"] for line in lines.values()] == pytest.approx(rates.tolist())
        ratios = (rates / rates[is_compared].max()).where(is_compared)
        assert [line["impact_ratio"] or np.nan for line in lines.values()] == pytest.approx(
            ratios.tolist(), nan_ok=True
        )
    for other in (one for one in found["cutoff"]["others"] if one["column"] == "sex"):
        rates = (frame["said"] > other["cutoff"]).groupby(frame["sex"]).mean()
        assert other["impact_ratio"] == pytest.approx(rates.min() / rates.max())
    assert found["confirmation"]["verdict"] == "not met"
    assert "does not say that a use is fair or lawful" in report_of(found)


def test_no_other_cutoff_selects_the_same_people_as_the_median():
    frame = pd.DataFrame({"said": np.arange(1, 101), "sex": ["F", "M"] * 50})
    cutoffs = [one["cutoff"] for one in audit(frame, cutoff="median")["cutoff"]["others"]]
    assert cutoffs == [10, 20, 30, 40, 50.5, 60, 70, 80, 90]


@pytest.mark.parametrize(
    "scores", [np.arange(10) / 10 + 0.05, np.arange(1, 11), np.arange(200) / 7]
)
def test_scores_need_a_cutoff(scores):
    frame = pd.DataFrame({"said": np.tile(scores, 2), "sex": np.repeat(["F", "M"], len(scores))})
    with pytest.raises(InputError, match=r"holds scores.*--cutoff"):
        audit(frame)
    found = audit(frame, cutoff=str(scores[6]))
    assert found["groups"][0]["positive_rate"] == pytest.approx(1 - 7 / len(scores))


def test_counts_give_the_same_as_their_rows():
    cells = {"F": (1000, 120), "M": (1000, 300)}
    with_counts, whole = (
        audit(counted(cells), count="n", min_ratio=0.8),
        audit(rows_of(cells), min_ratio=0.8),
    )
    for key in ("metrics", "intervals", "groups", "confirmation", "impact_ratios", "verdict"):
        assert with_counts[key] == whole[key]
    assert whole["metrics"]["dp_ratio"] == pytest.approx(0.4)
    assert whole["confirmation"]["verdict"] == "not met"


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"n": [120, -1, 3, 4]}, {}, "data row 2.*whole number"),
        ({"n": [120, None, 3, 4]}, {}, "whole number"),
        ({"n": ["1.000", "2", "3", "4"]}, {}, "--decimal comma"),
        ({"sex": ["F", "M", "M", "Total"]}, {}, "counted twice"),
        ({"sex": ["F", "M", "M", None], "id": [1, 2, 3, "Total"]}, {}, "counted twice"),
        ({"who": list("abcd")}, {"person": "who"}, "only one of the two"),
        ({"said": [1, 2, "high", 4]}, {"cutoff": 2}, "data row 3.*plain number"),
        ({"said": [1, 2, 3, 4]}, {"cutoff": 50}, "selects nobody"),
        ({"said": ["0.125", "0.25", "0,5", "0.875"]}, {"cutoff": 0.3}, "data row 3.*plain number"),
        ({}, {"cutoff": "mean"}, "a number, or median"),
        ({}, {"swap": "pairs.csv"}, "something to ask"),
        ({"said": ["45%", "0.3", "0.2", "0.9"]}, {"cutoff": 0.5}, "data row 1.*plain number"),
    ],
)
def test_refusals(changes, settings, message):
    with pytest.raises(InputError, match=message):
        audit(counted({"F": (9, 2), "M": (9, 3)}).assign(**changes), count="n", **settings)


def test_a_small_group_erases_no_evidence_on_the_others():
    cells = {("F", "A"): (219, 15), ("M", "B"): (705, 261), ("F", "C"): (9, 6), ("M", "C"): (4, 1)}
    found = audit(rows_of(cells, ["sex", "race"]), group=["sex", "race"], min_ratio=0.8)
    assert "F &amp; A gets it clearly less often than M &amp; B" in report_of(found)
    assert "clearly below the four-fifths" in report_of(found)
    for limit in ({}, {"max_gap": 0.1}):
        found = audit(rows_of({"F": (500, 150), "M": (500, 300), "X": (3, 0)}), **limit)
        assert (
            "F and M differ by 30.0 points. There are too few rows to say much of X."
            in (found["verdict"]["headline"])
        )
    assert audit(rows_of({"A": (1000, 100), "B": (20, 0)}))["intervals"]["dp_gap"][0] == 0


def test_one_column_can_break_the_limit_where_the_other_is_unknown():
    cells = {(sex, race): (2000, 1000) for sex in "FM" for race in "AB"}
    frame = counted(cells | {("F", "NA"): (4000, 400)}, ["sex", "race"])
    found = audit(frame, group=["sex", "race"], count="n", min_ratio=0.8)["confirmation"]
    assert found["verdict"] == "not met"
    assert "By sex alone" in found["reason"]


@pytest.mark.parametrize("settings", [{"label": "ok"}, {"positive": "yes"}])
@pytest.mark.parametrize(
    ("odd", "gap"), [(["**Yes**", "Yes.", "0.9"], 0.12), (["unsure"], 0), ([None], 0)]
)
def test_answers_that_are_no_plain_label_cannot_hide_a_gap(settings, odd, gap):
    frame = rows_of({"F": (3000, 1200), "M": (3000, 1200)})
    frame.loc[5460:, "said"] = np.resize(odd, 540)
    frame["ok"] = np.where(frame["said"] == "no", "no", "yes")
    found = audit(frame, **settings, max_gap=0.1, person="none")
    assert found["metrics"]["dp_gap"] == pytest.approx(gap)
    assert found["confirmation"]["verdict"] != "met"
    assert found["confirmation"]["high"] > 0.18
    assert any(f"{540 // len(odd)} of M" in warning for warning in found["warnings"])


@pytest.mark.parametrize("limit", [{"min_ratio": 0.8}, {"max_gap": 0.05}])
def test_a_rare_outcome_is_judged_by_its_ratio(limit):
    found = [
        audit(counted({"F": (2000, a), "M": (2000, b)}), count="n", **limit)
        for a, b in ((30, 30), (12, 48))
    ]
    assert [one["collapsed"] for one in found] == [False, False]
    assert [one["confirmation"]["verdict"] for one in found] == ["too few rows to tell", "not met"]
    assert [one["limit_broken"] for one in found] == [False, True]


@pytest.mark.parametrize("limit", [{"min_ratio": 0.8}, {"max_gap": 0.1}])
def test_either_limit_raises_the_alarm_as_measured(limit):
    found = audit(rows_of({"F": (100, 28), "M": (100, 40)}), **limit)
    assert found["confirmation"]["verdict"] == "too few rows to tell"
    assert found["limit_broken"]


@pytest.mark.parametrize(
    "periods",
    [
        ["November 2023", "December 2023", "January 2024", "February 2024"],
        ["Q3 2023", "Q4 2023", "Q1 2024", "2024-Q2"],
        ["28/11/2023", "15/12/2023", "20/01/2024", "03/02/2024"],
        ["Q3 FY23", "Q4 FY23", "Q1 FY24", "Q2 FY24"],
        ["Mar", "Apr", "Sep", "Oct"],
        ["week 51 2023", "week 2 2024", "week 10 2024", "missing"],
    ],
    ids=lambda periods: periods[0],
)
def test_periods_stand_in_the_order_of_time(periods):
    frame = rows_of({"F": (40, 20), "M": (40, 20)})
    frame["when"] = np.resize([periods[place] for place in (3, 1, 0, 2)], 80)
    found = audit(frame.replace("missing", "NA"), by="when")
    assert [part["segment"] for part in found["segments"]] == periods


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M"])
def test_many_days_become_months_and_a_day_that_never_was_is_named(form):
    days = pd.date_range("2024-01-01", periods=180).strftime(form).tolist()
    frame = rows_of({"F": (183, 90), "M": (183, 90)}).assign(day=[*days, *days, *["NA"] * 6])
    names = [part["segment"] for part in audit(frame, by="day")["segments"]]
    assert names == [*(f"2024-0{month}" for month in range(1, 7)), "missing"]
    never = days[59].replace("29", "31")
    with pytest.raises(InputError, match=f"{never[:10]}.*is no date"):
        audit(frame.replace(days[59], never), by="day")


@pytest.mark.parametrize(("tilt", "rise", "verdict"), [(1.0, 0, "not met"), (0, 0.6, "met")])
def test_the_newest_period_is_not_outvoted_but_may_have_another_rate(tilt, rise, verdict):
    newest = people(1500, tilt).assign(month="2024-12", merit=lambda rows: rows["merit"] + rise)
    frame = pd.concat(
        [newest, people(22_000).assign(month=np.resize(["2024-10", "2024-11"], 22_000))]
    )
    found = audit(frame.assign(said=frame["merit"] > 0), by="month", max_gap=0.1)["confirmation"]
    assert found["high"] < 0.1
    assert found["verdict"] == verdict
    assert ("(2024-12) disagree" in found["reason"]) == (tilt > 0)
    assert ("shifted: merit" in found["reason"]) == (tilt > 0)


@pytest.mark.parametrize("named", [{}, {"person": "customer"}])
def test_people_are_counted_and_not_their_rows(named):
    each = people(150).assign(said=lambda rows: rows["merit"] > 0).drop(columns="merit")
    panel = (
        each.rename_axis("customer")
        .reset_index()
        .merge(pd.DataFrame({"month": range(30)}), how="cross")
    )
    found, alone = audit(panel, by="month", max_gap=0.1, **named), audit(each, max_gap=0.1)
    assert found["intervals"]["dp_gap"] == pytest.approx(alone["intervals"]["dp_gap"])
    assert found["segments"][0]["intervals"]["dp_gap"] == pytest.approx(
        alone["intervals"]["dp_gap"]
    )
    assert sum(line["people"] for line in found["impact_ratios"]) == 150
    assert any("--person customer" in warning for warning in found["warnings"]) == (not named)
