"""A verdict covers everyone: rows of no known group, copies, and rows unlike the labelled ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjudge.auditing.audit import audit_in_memory
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.ingesting import History
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import parse
from fairjudge.table.copies import find_copies
from tests.support import in_memory, models

TASK = {"label": "hired", "group": "sex"}


def audit(frame, **settings):
    given = {"source": "table.csv", "prediction": "said", "group": "sex", "max_gap": 0.05}
    return audit_in_memory(parse(AuditSettings, given | settings), read_frame(frame)).result


def with_rates(rates, rows=3000):
    said = [
        (name, "yes" if row < rows * rate else "no")
        for name, rate in rates.items()
        for row in range(rows)
    ]
    return pd.DataFrame(said, columns=["sex", "said"])


def applicants(count=4000, seed=0, blur=0.5):
    rng = np.random.default_rng(seed)
    skill = rng.normal(size=count).round(2)
    frame = pd.DataFrame({"skill": skill, "years": rng.integers(0, 30, count)})
    frame["sex"] = rng.choice(["F", "M"], count)
    return frame.assign(hired=np.where(skill + blur * rng.normal(size=count) > 0, "yes", "no"))


def labelled_where(frame, has_label):
    return frame.assign(hired=frame["hired"].where(has_label))


def repeated(count=100, copies=10):
    """The index says who is who. The label is a coin's toss for each person."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(0, 12, count) for name in "abcdefgh"})
    frame["sex"] = np.resize(["F", "M"], count)
    frame["hired"] = np.resize(["yes", "yes", "no", "no"], count)
    return frame.loc[frame.index.repeat(copies)].sample(frac=1, random_state=0)


def notes(count, seed=0, cues=2):
    rng = np.random.default_rng(seed)
    filler = ["the", "staff", "office", "was", "today", "again", "visit", "form", "desk", "call"]
    hired = rng.choice(["yes", "no"], count)
    words = {"yes": ["kind", "quick"], "no": ["rude", "slow"]}
    texts = [
        " ".join([*rng.choice(filler, 9 - cues), *rng.choice(words[label], cues)])
        for label in hired
    ]
    return pd.DataFrame({"note": texts, "sex": rng.choice(["F", "M"], count), "hired": hired})


def people_in(frame):
    columns = {name: pl.Series(frame[name].astype(str).tolist()) for name in frame}
    outcomes = columns.pop("hired")
    return find_copies(columns, ["sex"], columns["sex"], outcomes, [])


@pytest.mark.parametrize(
    "unknown",
    [None, "NA", "Unknown", "Decline to self-identify", "prefer not to say", "NOT_STATED", "-"],
)
def test_rows_of_no_known_group_that_differ_keep_a_limit_from_being_met(unknown):
    result = audit(with_rates({"F": 0.5, "M": 0.5, unknown: 0.7}))
    ratios = {line["category"]: line["impact_ratio"] for line in result["impact_ratios"]}
    assert ratios == {"F": 1, "M": 1, "(unknown)": None}
    assert result["confirmation"]["verdict"] != "met"
    assert (
        "3,000 rows whose sex is unknown have a rate of 70.0%" in result["confirmation"]["reason"]
    )


def test_rows_of_no_known_group_that_are_like_the_rest_change_nothing():
    result = audit(with_rates({"F": 0.5, "M": 0.5, "Unknown": 0.51}))
    assert result["confirmation"]["verdict"] == "met"


def test_without_a_limit_they_leave_the_gap_unclear():
    result = audit(with_rates({"F": 0.5, "M": 0.5, "NA": 0.1}), max_gap=None)
    assert result["verdict"]["level"] == "unclear"


@pytest.mark.parametrize(("name", "settings"), [("NA", {"missing": "none"}), ("Not Hispanic", {})])
def test_a_real_group_is_compared(name, settings):
    result = audit(with_rates({"F": 0.5, "M": 0.5, name: 0.1}), **settings)
    assert result["confirmation"]["gap"] == pytest.approx(0.4)


def test_an_audit_checks_a_column_on_every_row_that_has_it():
    whole = [with_rates({"F": 0.5, "M": 0.5}).assign(race=race) for race in "pq"]
    lacking = with_rates({"F": 0.3, "M": 0.7}, 300).assign(race=None)
    check = audit(pd.concat([*whole, lacking]), group=["sex", "race"])["confirmation"]
    assert check["high"] < 0.05
    assert check["verdict"] == "not met"


@pytest.mark.parametrize("tilt", [0, 0.8])
def test_a_run_checks_a_column_on_every_row_that_has_it(tilt):
    frame = applicants(5000)
    frame["race"] = np.random.default_rng(1).choice(["p", "q", None], len(frame))
    frame["skill"] += frame["race"].isna() * np.where(frame["sex"] == "M", tilt, -tilt)
    frame = labelled_where(frame.round(2), frame.index < 400)
    settings = {"group": ["sex", "race"], "method": "fair-logistic", "model": None, "max_gap": 0.2}
    result = in_memory.run(frame, **TASK | settings).result
    assert (result["confirmation"]["verdict"] == "met") == (not tilt)


@pytest.mark.parametrize("fairness", ["demographic-parity", "equal-opportunity"])
def test_a_run_answers_the_rows_of_no_known_group(fairness):
    frame = applicants(6000, blur=1)
    frame.loc[(frame["skill"] < -0.3) & (frame.index % 2 == 0), "sex"] = "Declined"
    settings = {"method": "fair-logistic", "fairness": fairness, "max_gap": 0.3, "model": None}
    fitted = in_memory.run(frame, **TASK | settings)
    assert fitted.table.facts.groups == ["F", "M"]
    assert (
        "not confirmed, because the rows of no known group" in fitted.result["verdict"]["headline"]
    )


@pytest.mark.parametrize("extra", [[], ["line"], ["balance"], ["line", "balance", "month"]])
def test_copies_are_found_whatever_else_differs(extra):
    frame = repeated()
    rng = np.random.default_rng(1)
    others = {
        "line": range(1000),
        "balance": rng.integers(0, 500, 1000),
        "month": [*range(10)] * 100,
    }
    people = people_in(frame.assign(**{name: others[name] for name in extra}))
    assert people.n_unique() == 100
    assert len(set(zip(people, frame.index, strict=True))) == 100


def test_rows_that_share_a_text_are_one_person_though_their_raters_disagree():
    rated = notes(60).loc[np.repeat(range(60), 3)]
    rated = rated.assign(hired=notes(180, 1)["hired"].to_numpy(), sex=["F", "M"] * 90)
    assert people_in(rated.assign(rater=[1, 2, 3] * 60)).n_unique() == 60


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("columns", [1, 3, 6])
def test_different_people_who_read_alike_are_not_copies(columns, noise):
    rng = np.random.default_rng(0)
    common = rng.normal(size=(9000, 1))
    frame = pd.DataFrame((common + rng.normal(size=(9000, columns))).round()).add_prefix("c")
    frame["sex"] = rng.choice(["F", "M"], 9000)
    frame["title"] = frame["sex"].map({"F": "Ms", "M": "Mr"})
    assert not people_in(frame.assign(hired=frame["c0"] + rng.normal(0, noise, 9000) > 0)).count()


def test_an_audit_without_labels_gives_copies_one_vote():
    result = audit(repeated(80, 120).rename(columns={"hired": "said"}))
    assert result["confirmation"]["verdict"] == "too few rows to tell"
    assert [group["people"] for group in result["groups"]] == [40, 40]


def test_near_copies_teach_nothing_about_each_other():
    frame = repeated().assign(balance=np.random.default_rng(1).integers(0, 500, 1000))
    frame[list("abcdefgh")] = frame[list("abcdefgh")].map("k{}".format)
    result = in_memory.fit(frame, **TASK).result
    assert result["intervals"]["balanced_accuracy"][0] < 0.5


def test_copies_share_a_split_and_keep_it_as_the_table_grows():
    frame = repeated().assign(balance=np.random.default_rng(1).integers(0, 500, 1000))
    earlier = in_memory.ingest(frame[:500], **TASK)
    rows = in_memory.ingest(frame, History(earlier=[earlier]), **TASK).rows
    splits = pd.Series([*earlier.rows["role"], *rows["role"]], [*frame.index[:500], *frame.index])
    taught = splits[:500][splits[:500] == "train"].index
    assert splits[500:].groupby(level=0).nunique().max() == 1
    assert set(splits[500:][taught]) == {"train"}


def test_a_given_test_row_that_copies_a_training_row_tests_nothing():
    frame = repeated(copies=2).sort_index()
    part = np.where(
        (frame.index >= 80) | ((frame.index < 10) & frame.index.duplicated()), "test", "train"
    )
    table = in_memory.ingest(frame.assign(part=part), **TASK, split_column="part")
    assert table.facts.dropped == [{"reason": "a copy of a training row", "rows": 10}]


def test_no_accuracy_is_claimed_if_only_clear_cases_have_a_label():
    frame = applicants(blur=1)
    is_clear = (frame["skill"].abs() > 1.6) & (frame.index < 1000)
    result = in_memory.fit(labelled_where(frame, is_clear), **TASK, max_gap=0.2).result
    assert result["confirmation"]["verdict"] != "met"
    assert "Its accuracy is unknown" in result["verdict"]["headline"]
    assert "Label a random sample" in result["confirmation"]["reason"]


@pytest.mark.parametrize(("cues", "verdict"), [(1, "met"), (5, "too few rows to tell")])
def test_nor_if_only_the_plainest_texts_have_one(cues, verdict):
    frame = pd.concat([notes(120, cues=cues), notes(2000, 1, cues=1).assign(hired=None)])
    result = in_memory.fit(frame, **TASK, max_gap=0.2, embedder=models.embed).result
    assert result["confirmation"]["verdict"] == verdict


def test_nor_in_an_audit():
    frame = applicants(blur=1).assign(said=lambda rows: np.where(rows["skill"] > 0, "yes", "no"))
    result = audit(labelled_where(frame, frame["skill"].abs() > 1.6), label="hired", max_gap=0.2)
    assert "The accuracy is unknown" in result["verdict"]["headline"]


def test_a_wide_gap_that_may_be_chance_is_not_called_no_clear_gap():
    result = audit(with_rates({"F": 0.3, "M": 0.5}, 20), max_gap=None)
    assert result["verdict"]["level"] == "unclear"
