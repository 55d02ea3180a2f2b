"""The scorecard against a look-up by hand, and the reasons against changing one column at a time."""

import csv
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlflow.exceptions import MlflowException

import fairjudge
from fairjudge import InputError
from fairjudge.classifier import Classifier
from fairjudge.cli import main
from fairjudge.model.scorecard import scorecard_rows
from fairjudge.pyfunc import _load_pyfunc
from tests.support import loans, saved
from tests.support.in_memory import fit, run

NAMES = {
    "income": "Income",
    "years_employed": "Years employed",
    "home": "=Housing",
    "opened": "Opened",
}
TASK = {"label": "repaid", "group": "sex", "max_gap": 0.1, "rename": {"home": "=Housing"}}


def applicants(count, seed):
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10.6, 0.4, count).round(-2)
    years = rng.integers(0, 12, count)
    home = rng.choice(["rent", "own", "family", None], count)
    days = rng.integers(0, 700, count)
    merit = 3 * np.log(income / 40_000) + (years - 5) / 4 + (home == "own") - days / 400
    merit += rng.logistic(size=count) / 2
    return pd.DataFrame(
        {
            "income": [f"${amount:,.0f}" for amount in income],
            "years_employed": np.where(rng.random(count) < 0.1, None, years.astype(str)),
            "home": home,
            "opened": (pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")).astype(str),
            "sex": np.where(years + rng.normal(0, 8, count) > 5, "M", "F"),
            "repaid": np.where(merit > 0, "yes", "no"),
            "grade": np.array(["c", "b", "a"])[np.digitize(merit, [-1, 0.5])],
        }
    )


@cache
def fitted(kind):
    table = applicants(600, 0)
    label = "grade" if kind == "three labels" else "repaid"
    table = table[[*NAMES, "sex", label]]
    if kind in ("blend", "three labels"):
        return fit(table.assign(**{label: table[label][:120]}), **TASK | {"label": label})
    return run(table, **TASK, method=kind, model=None)


def classifier(kind):
    return Classifier(fitted(kind).saved)


def as_number(text):
    if re.fullmatch(r"\d+-\d+-\d+", text):
        return (pd.Timestamp(text) - pd.Timestamp(0)).days
    return float(text.replace("$", "").replace(",", ""))


def bounds(value):
    """Read the range that a person would, from the words alone."""
    above = re.search(r"(?:over|after) (\S+?)(, |$)", value)
    up_to = re.search(r"up to (\S+)", value)
    return as_number(above[1]) if above else -np.inf, as_number(up_to[1]) if up_to else np.inf


def looked_up(points, cell):
    """`points` maps each of a column's entries to its points."""
    if pd.isna(cell):
        return points["(blank)"]
    if cell in points:
        return points[cell]
    for start, unit in [("any number", "unit"), ("any date", "day since 1970")]:
        if start in points:
            return points[start] + points[f"plus, for each {unit}"] * as_number(cell)
    ranges = {bounds(value): value for value in points if re.match("over|after|up to", value)}
    if not ranges:
        return points["(any other value)"]
    [value] = [ranges[low, high] for low, high in ranges if low < as_number(cell) <= high]
    return points[value]


def points_by_hand(card, rows, label):
    """Return the base points, and a frame of each row's points in each column."""
    card = card[card["label"] == label]
    points = {}
    for column, entries in card.groupby("column"):
        by_value = dict(zip(entries["value"], entries["points"], strict=True))
        points[column] = [looked_up(by_value, cell) for cell in rows[column]]
    return card["points"].iloc[0], pd.DataFrame(points)


def awkward_rows(card):
    """New rows, with blanks, a value that the fit never saw, and values on the ranges' edges."""
    rows = applicants(150, 1)
    rows.loc[:9, "home"] = "boat"
    for column, written in [("income", "${:,.0f}".format), ("years_employed", str)]:
        edges = card.loc[card["column"] == column, "up_to"].dropna().unique()
        rows.loc[: len(edges) - 1, column] = list(map(written, edges))
    days = card.loc[card["column"] == "opened", "value"].str.extract(r"up to (\S+)")[0].dropna()
    rows.loc[: len(days) - 1, "opened"] = days.tolist()
    return rows


@pytest.mark.parametrize("kind", ["blend", "logistic", "fair-logistic"])
def test_the_points_add_up_to_the_score(kind):
    card = classifier(kind).scorecard()
    rows = awkward_rows(card)
    answers = classifier(kind).predict(rows)
    base, points = points_by_hand(card, rows, "yes")
    total = base + points.sum(axis=1)
    assert answers["score"].tolist() == pytest.approx(total.tolist(), abs=1e-9)
    assert answers["prediction"].tolist() == (total > classifier(kind).threshold).tolist()
    assert base == pytest.approx(classifier(kind).threshold)


def test_of_three_labels_the_one_with_most_points_wins_and_its_gains_are_the_reasons():
    graded = classifier("three labels")
    card = graded.scorecard()
    rows = awkward_rows(card)
    answers = graded.predict(rows, reasons=1)
    by_label = {label: points_by_hand(card, rows, label) for label in graded.labels}
    totals = pd.DataFrame({label: base + p.sum(axis=1) for label, (base, p) in by_label.items()})
    assert answers["answer"].tolist() == totals.idxmax(axis=1).tolist()
    assert answers["score"].tolist() == pytest.approx(totals.max(axis=1).tolist(), abs=1e-9)
    for row, answer in answers.iterrows():
        points = by_label[answer["answer"]][1].loc[row]
        if points.max() > 0:
            assert answer["reason_1"].startswith(f"{NAMES[points.idxmax()]} is ")
        else:
            assert pd.isna(answer["reason_1"])


def test_the_reasons_agree_with_predictions_in_which_one_column_is_replaced():
    """No weight is read: the reference is found again from the scores of the fit's own rows."""
    blend = classifier("blend")
    read = fitted("blend").table.rows.filter(pl.col("role") != "confirm")["row_id"]
    known = applicants(600, 0).iloc[read]
    leads = (blend.predict(known)["score"] - blend.threshold).sort_values()
    count = int(np.ceil(len(known) / 20))
    under, over = leads[leads <= 0].tail(count), leads[leads > 0].head(count)
    near = known.loc[[*under.index, *over.index]]
    shares = np.repeat([over.mean(), -under.mean()], count)

    rows = applicants(30, 2)
    replaced = pd.concat(near.assign(**{c: rows[c][row]}) for row in rows.index for c in NAMES)
    scores = blend.predict(replaced)["score"].to_numpy().reshape(len(rows), len(NAMES), -1)
    for place, answer in blend.predict(rows, reasons=4).iterrows():
        row = rows.loc[place]
        gains = pd.Series(np.average(scores[place], 1, shares) - blend.threshold, list(NAMES))
        verb, weights = ("raises", gains) if answer["prediction"] else ("lowers", -gains)
        expected = [
            f"{NAMES[column]} is {row.fillna('not given')[column]}, which {verb} the score"
            for column in weights[weights > 0].sort_values(ascending=False).index
        ]
        assert answer.filter(like="reason_").dropna().tolist() == expected


def test_every_answer_has_a_reason_and_a_row_without_one_has_none():
    rows = applicants(500, 3)
    rows.loc[0, "income"] = "plenty"
    answers = classifier("blend").predict(rows, reasons=6)
    assert answers["reason_1"].isna().tolist() == [True] + [False] * 499
    assert answers[["reason_5", "reason_6"]].isna().all(axis=None)
    assert classifier("blend").predict(rows[:1], reasons=1)["reason_1"].isna().all()
    assert "reason_1" in classifier("blend").predict([], reasons=1)


def married_roles(sexes):
    spouses = sexes.map({"F": "Wife", "M": "Husband"})
    return spouses.where(np.arange(len(sexes)) % 3 > 0, "Single")


def test_values_that_state_the_group_earn_the_same_points_and_are_not_quoted():
    rows = applicants(400, 0)[["home", "sex", "repaid"]]
    rows["role"] = married_roles(rows["sex"])
    rows["code"] = rows["role"].map({"Single": "1", "Husband": "2", "Wife": "3"})
    rows.loc[:99, "repaid"] = np.where(rows["role"][:100] == "Single", "no", "yes")
    few = rows.assign(repaid=rows["repaid"][:130])
    task = {"label": "repaid", "group": "sex", "type": {"code": "number"}}
    reader = Classifier(fit(few, **task, feature=["home", "role", "code"]).saved)
    answers = reader.predict(rows, reasons=3)
    as_listed = rows.replace({"role": {"Husband": "Husband or Wife", "Wife": "Husband or Wife"}})
    as_listed = as_listed.replace({"code": {"2": "exactly 2", "3": "exactly 3"}})
    base, points = points_by_hand(reader.scorecard(), as_listed, "yes")
    assert answers["score"].tolist() == pytest.approx((base + points.sum(axis=1)).tolist())
    reasons = set(answers.filter(like="reason_").stack().dropna())
    assert {reason for reason in reasons if not reason.startswith("Home")} == {
        "Role raises the score",
        "Code raises the score",
        "Role is Single, which lowers the score",
        "Code is 1, which lowers the score",
    }


def test_no_reason_names_a_protected_column_or_one_that_looks_it(capsys):
    rows = applicants(600, 0).assign(race=np.resize(["r1", "r2", "r3"], 600))
    rows = rows.assign(kin=np.resize(["Black", "White"], 600)).rename(columns={"sex": "side"})
    rows["role"] = married_roles(rows["side"])
    read = ["income", "side", "race", "kin", "role"]
    task = {"label": "repaid", "group": "side", "method": "logistic", "model": None}
    reader = Classifier(run(rows, **task, feature=read).saved)
    reasons = reader.predict(rows, reasons=4).filter(like="reason_").stack().dropna()
    assert set(reader.scorecard()["column"].dropna()) == set(read)
    assert set(reasons.str.split().str[0]) == {"Income"}
    assert "the score reads side, race, kin, role," in capsys.readouterr().err


def test_a_text_is_one_reason_and_is_not_quoted(monkeypatch):
    monkeypatch.setattr("fairjudge.model.blend.blender._SMALLEST_GAIN", -1)  # Keep the embedder.
    rows = applicants(300, 0)[["home", "sex", "repaid"]]
    rng = np.random.default_rng(0)
    said = np.where((rows["repaid"] == "yes") == (rng.random(300) < 0.85), "always", "never")
    things = rng.choice(["rent", "bills", "loans", "tax", "fees", "dues", "fines"], (300, 3))
    rows["note"] = [
        f"The applicant has {word} paid the {a}, the {b} and the {c} on time."
        for word, (a, b, c) in zip(said, things, strict=True)
    ]
    few = rows.assign(repaid=rows["repaid"][:60])
    reader = Classifier(
        fit(few, label="repaid", group="sex", embedder=loans.SMALL["embedder"]).saved
    )
    assert reader.saved.head.embedded == ["note"]
    card = reader.scorecard()
    assert card[card["column"] == "note"]["points"].isna().tolist() == [True]
    answers = reader.predict(rows, reasons=2)
    base, points = points_by_hand(card[card["column"] != "note"], rows, "yes")
    of_text = answers["score"] - base - points["home"]
    is_named = answers[["reason_1", "reason_2"]].eq("Note lowers the score").any(axis=1)
    assert is_named.any()
    assert is_named.tolist() == ((of_text < 0) & (answers["prediction"] == 0)).tolist()


def test_the_command_python_and_the_server_give_the_same_reasons(tmp_path):
    classifier("blend").save(tmp_path / "run")
    rows = applicants(60, 4).assign(Reason_1="mine")
    rows.to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", *(str(tmp_path / name) for name in ("run", "new.csv"))]
    command += ["--workspace", str(tmp_path / "w"), "--out", str(tmp_path / "out.csv")]
    assert main(command) == 0  # Its stored answers have no reasons, and must not be taken.
    assert main([*command, "--reasons", "2"]) == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        written = pd.DataFrame(csv.DictReader(file))
    in_python = fairjudge.load(tmp_path / "run").predict(pl.from_pandas(rows), reasons=2)
    served = _load_pyfunc(str(tmp_path / "run")).predict(rows, params={"reasons": 2})
    assert list(written)[4:7] == ["score", "reason_1", "reason_2"]
    assert set(written["Reason_1_input"]) == {"mine"}
    assert written["reason_1"].str.startswith("'=Housing is ").any()
    for name in ("reason_1", "reason_2"):
        assert served[name].tolist() == in_python[name].to_list()
        assert written[name].str.lstrip("'").tolist() == in_python[name].fill_null("").to_list()


@pytest.mark.parametrize("count", [-1, 101, 2.5, "4", True, None])
def test_a_count_that_is_none_is_refused(count):
    with pytest.raises(InputError, match="from 0 to 100"):
        classifier("blend").predict(applicants(1, 0), reasons=count)


def test_a_classifier_without_a_scorecard_says_why_before_it_reads_a_row(tmp_path, capsys):
    prompt = saved.with_prompt(tmp_path / "prompt")
    assert main(["predict", str(prompt), str(tmp_path / "absent.csv"), "--reasons", "4"]) != 0
    assert "a language model reads each row" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(MlflowException, match="fair-logistic"):
        _load_pyfunc(str(prompt)).predict(saved.rows(1), params={"reasons": 4})
    reader = fairjudge.load(saved.with_head(tmp_path / "head"))
    assert scorecard_rows(reader.saved) == []
    with pytest.raises(InputError, match="a language model reads each row"):
        reader.scorecard()
