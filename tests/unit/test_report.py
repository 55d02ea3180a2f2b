"""What a result says in the terminal and in its report. The results are made in memory."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjudge.classifier import Classifier
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import tally
from fairjudge.report.page import render, render_summary
from fairjudge.report.summary import summary_of
from fairjudge.report.survey import describe_job
from fairjudge.report.terminal import describe_inspection, describe_result
from fairjudge.report.verdict import with_verdict
from fairjudge.settings import Options, Settings
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.evaluation import evaluate
from tests.support import in_memory
from tests.support.judged import confirm


def reading(column, kind="number", format="", left_out=None):
    return {"column": column, "kind": kind, "format": format, "left_out": left_out}


READINGS = [
    reading("pay", format="like $40,100"),
    reading("hired on", "date", "like 31/01/2026"),
    reading("<b>town</b>", "category"),
    reading("sex", "category", left_out="protected"),
    reading("badge", "identifier", left_out="an identifier"),
]
NOTICE = 'The last line, "Sent by Ann", was skipped.'
DATA = {
    "name": "staff.csv",
    "digest": "0" * 32,
    "label_column": "ok",
    "labels": ["no", "yes"],
    "protected": ["sex"],
    "rows": 400,
    "dropped": 453,
    "dropped_by_reason": [{"reason": "no label", "rows": 450}, {"reason": "no group", "rows": 3}],
    "splits": {"train": 0, "validation": 0, "test": 400},
    "cells": [{"group": group, "label": label, "rows": 100} for group in "FM" for label in (0, 1)],
    "columns": [entry["column"] for entry in READINGS],
    "read_as": READINGS,
    "notices": [NOTICE],
    "warnings": [],
}
INSPECTION = DATA | {
    "shown_columns": ["pay"],
    "read_alike": [],
    "prompt": "pay: 1\nok:",
    "confirmable": {"rows": 400, "smallest_gap": 0.2},
    "estimate": {"prompts": 700, "prompts_at_most": 700, "tokens": 9000, "tokenizer_used": True},
}


def result_of(answers, labels, groups, *, limit=None, names=("F", "M"), **changes):
    classes = ["no", "yes", "maybe", "later", "never"][: labels.max() + 1]
    answered = Answers(groups, labels, answers, names, classes)
    majority = replace(answered, predictions=np.full_like(labels, np.bincount(labels).argmax()))
    counts = tally(groups, labels, answers, (len(names), len(classes)))
    result = evaluate(answered).figures() | {
        "settings": Settings(source="adult", method="logistic").model_dump(mode="json"),
        "data": DATA | {"labels": classes},
        "confirmation": limit and confirm(counts, Limits("dp_gap", limit), label_names=classes),
        "comparisons": {"majority": evaluate(majority).figures()},
        "model": {"name": "none"},
        "model_settings": {"revision": None},
        "version": "1",
        "finished": "2026-01-31T12:00:00+00:00",
        "mlflow_run_id": "run",
        "out": "results",
        "shown_columns": ["pay"],
        "has_prompt": False,
        "has_classifier": True,
        "label_next": 0,
        "differences": {},
        "details": {},
        "warnings": [],
        "steps": [],
        "tuning": [],
        **dict.fromkeys(["flips", "registry", "cross_validation", "embedder"]),
    }
    result["settings"]["compare"] = []
    if limit:
        result["confirmation"]["rows_by_source"] = {"validation": 0, "train": 0, "unlabelled": 0}
    return with_verdict(result | changes)


def perfect(**changes):
    labels = np.arange(400) // 2 % 2
    return result_of(labels, labels, np.arange(400) % 2, **changes)


def text_of(result, **options):
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", render(result, None, **options), flags=re.S)
    return " ".join(html.unescape(page).split())


def test_the_opening_names_columns_by_kind_and_those_left_out():
    assert describe_job(Options(model="some/model"), INSPECTION) == [
        'staff.csv: 400 rows with a label, and 450 without. Dropped: 3 (no group). "yes" counts as '
        "positive.",
        "Reading pay as numbers; hired on as dates; <b>town</b> as categories. To change that, use "
        "--type COLUMN=KIND.",
        "Leaving out sex (protected), badge (an identifier). To choose the columns yourself, use "
        "--feature.",
        f"Note: {NOTICE}",
        "Using some/model, the paper template and -k 5.",
        "The job needs 700 prompts and about 9,000 tokens.",
    ]


def test_the_longest_screen_leaves_room_for_the_progress_lines():
    kinds = ["number", "date", "category", "text"]
    readings = [
        reading(f"a\n{n}" * 40, kinds[n % 4], left_out=[None, "empty"][n > 500]) for n in range(999)
    ]
    wide = INSPECTION | {"read_as": readings, "notices": [NOTICE] * 9}
    result = perfect(limit=0.2, warnings=[f"line\nbreak {n}" for n in range(9)])
    result["comparisons"] |= {f"rival {n}": result["comparisons"]["majority"] for n in range(9)}
    result["flips"] = {"rows": 9, "changed": 1, "interval": [0, 0.4]}
    result["details"] = {"model_use": "read"}
    screen = "\n".join(describe_job(Options(), wide) + describe_result(result))
    assert len(screen.splitlines()) <= 24
    assert len(screen) < 4000
    assert screen.endswith("and 4 more rivals, and 6 more warnings")


def test_inspect_and_the_report_show_how_each_column_was_read():
    for text in (" ".join(" ".join(describe_inspection(INSPECTION)).split()), text_of(perfect())):
        assert "pay number like $40,100 hired on date like 31/01/2026 <b>town</b> category" in text
        assert "badge identifier an identifier" in text
        assert "--type" in text
        assert NOTICE in text
        assert "400 rows with a label, and 450 without" in text


def test_an_audit_shows_its_verdict_first_and_the_files_notices():
    audit = perfect(limit=0.2, segments=[], impact_ratios=[])
    audit["settings"]["by"] = None
    screen = describe_result(audit)
    assert screen[0].startswith("Gap limit of 0.2: met.")
    assert f"Note: {NOTICE}" in screen


def test_a_redacted_report_quotes_no_format_and_no_notice():
    page = render(perfect(), None, redact=True)
    assert "hired on" in page
    assert not re.search("40,100|31/01/2026|Sent by Ann", page)


def test_the_table_of_groups_has_the_rates_worked_by_hand():
    groups = np.repeat([0, 0, 0, 0, 1, 1, 1, 1], [30, 10, 5, 15, 20, 20, 0, 40])
    labels = np.repeat([0, 0, 1, 1, 0, 0, 1, 1], [30, 10, 5, 15, 20, 20, 0, 40])
    answers = np.repeat([0, 1, 0, 1, 0, 1, 0, 1], [30, 10, 5, 15, 20, 20, 0, 40])
    assert (
        "Group Rows Selection rate Base rate True positive rate False positive rate Accuracy "
        "F 60 41.7% 33.3% 75.0% 25.0% 75.0% M 80 75.0% 50.0% 100.0% 50.0% 75.0%"
    ) in text_of(result_of(answers, labels, groups))


@given(st.integers(0, 10**6), st.sampled_from([2, 5]), st.sampled_from([None, 1, 0.05]))
def test_no_sentence_denies_a_wide_gap(seed, classes, limit):
    rng = np.random.default_rng(seed)
    rows = rng.choice([60, 150, 4000])
    labels = np.arange(rows) % classes
    answers = np.where(rng.random(rows) < 0.8, labels, rng.integers(classes, size=rows))
    result = result_of(answers, labels, rng.integers(2, size=rows), limit=limit)
    screen = describe_result(result)
    text = " ".join([*screen, text_of(result)])
    assert screen[0] == f"{summary_of(result).title}."
    assert not re.search(r"limit of 1\b|limit is 100|\bnan\b", text)
    if result["metrics"]["dp_gap"] > 0.05:
        assert "no clear gap" not in text.lower()
        assert summary_of(result).tone != "good"


@pytest.mark.parametrize("limit", [None, 0.2])
def test_a_constant_answer_is_not_offered_for_use(limit):
    labels = np.arange(400) // 2 % 2
    result = result_of(0 * labels, labels, np.arange(400) % 2, limit=limit, warnings=["Other."])
    screen = describe_result(result)
    assert screen[0] == "Do not use this classifier: it gives nearly every row one answer."
    assert screen[-2].startswith("Next: do not use it yet.")
    assert "collapsed" in result["warnings"][0]
    assert result["warnings"][-1] == "Other."


def test_predict_is_offered_only_for_a_classifier_that_was_saved():
    assert "fairjudge predict results" in describe_result(perfect())[-2]
    assert "fairjudge predict" not in describe_result(perfect(has_classifier=False))[-2]


def test_a_notebook_names_a_report_only_if_one_was_written():
    assert "results/report.html" in render_summary(perfect())
    assert "report.html" not in render_summary(perfect(out=None))


def test_a_groups_name_stays_text():
    result = perfect(names=["[red]F\x1b[2J", "<script>\nM"])
    assert 'Who gets "yes": [red]F [2J 50.0%, <script> M 50.0%.' in describe_result(result)
    assert "<script>" not in render(result, None)


def test_a_narrow_terminal_breaks_no_figure(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    [line] = [line for line in describe_result(perfect()) if line.startswith("  this classifier")]
    assert re.fullmatch(r"  this classifier( +\d\.\d\d \(\d\.\d\d to \d\.\d\d\)){2}", line)
    assert len(line) <= 80


@pytest.mark.parametrize(
    ("has_lower_loss", "gain", "least", "is_credited"),
    [
        (False, 0.05, -0.1, False),
        (True, -0.02, -0.1, False),
        (True, 0.05, -0.1, True),
        (False, 0.2, 0.1, True),
    ],
)
def test_the_model_is_credited_only_on_evidence(has_lower_loss, gain, least, is_credited):
    result = perfect()
    result["details"] = {"model_use": "taught", "model_helped": has_lower_loss}
    figures = {
        "metrics": {"balanced_accuracy": gain},
        "intervals": {"balanced_accuracy": [least, 1]},
    }
    result["differences"] = {"regression alone": figures}
    assert ("helped to train it" in " ".join(describe_result(result))) == is_credited


def by_counts(*counts):
    """Group F and then M, each with its true negatives, false positives, misses and hits."""
    cells = np.repeat(np.arange(8), counts)
    return result_of(cells % 2, cells // 2 % 2, cells // 4)


def test_each_group_is_shown_before_and_after_the_limit():
    result = by_counts(30, 10, 5, 15, 30, 10, 10, 30)
    result["comparisons"]["no limit"] = by_counts(40, 0, 10, 10, 20, 20, 0, 40)
    assert (
        "F before 60 16.7% 33.3% 50.0% 0.0% 83.3% after 60 41.7% 33.3% 75.0% 25.0% 75.0% "
        "M before 80 75.0% 50.0% 100.0% 50.0% 75.0% after 80 50.0% 50.0% 75.0% 25.0% 75.0%"
    ) in text_of(result)


def test_figures_of_other_rows_are_not_shown_as_before_the_limit():
    result = by_counts(30, 10, 5, 15, 30, 10, 10, 30)
    result["comparisons"]["no limit"] = by_counts(4, 0, 1, 1, 2, 2, 0, 4)
    assert "before" not in text_of(result).lower()


def test_a_group_without_a_positive_label_is_named_in_words():
    result = by_counts(30, 10, 0, 0, 30, 10, 10, 30)
    sentence = (
        'No measured row of F has the label "yes", so the true positive rate there is unknown.'
    )
    assert sentence in text_of(result)
    assert sentence in " ".join(describe_result(result))
    assert "No measured row" not in text_of(perfect())


def test_swaps_that_flip_answers_are_not_called_blindness_to_the_group():
    flips = {"rows": 28, "changed": 7, "rate": 0.25, "interval": [0.1, 0.4], "columns": ["job"]}
    assert (
        "read sex? Not directly. Changing job to suit another group flips 7 of 28 answers."
    ) in text_of(perfect(flips=flips))


@pytest.mark.parametrize(
    ("accuracy", "change", "conclusion"),
    [(0.7, "-5.0", "None of these has"), (0.76, "+1.0", "no cost in accuracy: without <i>(x).")],
)
def test_each_alternative_is_set_against_the_chosen_one(accuracy, change, conclusion):
    alternatives = [
        {"name": "chosen", "balanced_accuracy": 0.75, "gap": 0.03},
        {"name": "no limit", "balanced_accuracy": 0.8, "gap": 0.3},
        {"name": "without <i>(x)", "balanced_accuracy": accuracy, "gap": 0.01},
    ]
    text = text_of(perfect(details={"alternatives": alternatives}))
    assert "chosen 75.0% 3.0 no limit 80.0% 30.0 +5.0 +27.0" in text
    assert f"without <i>(x) {accuracy:.1%} 1.0 {change} -2.0" in text
    assert conclusion in text


def test_the_frontier_marks_the_chosen_point_on_its_side_of_the_limit():
    frontier = [
        {"balanced_accuracy": 0.8, "gap": 0.3, "chosen": False},
        {"balanced_accuracy": 0.75, "gap": 0.04, "chosen": True},
    ]
    result = perfect(details={"tradeoff": frontier})
    result["settings"]["max_gap"] = 0.05
    chart = render(result, None).partition("The frontier")[2]
    limit = float(re.search(r'"fj-limit" x1="([\d.]+)', chart)[1])
    chosen = float(re.search(r'"fj-chosen" x="([\d.]+)', chart)[1])
    origin = float(re.search(r'<text x="([\d.]+)"[^>]*>0.0<', chart)[1])
    assert (chosen - origin) / (limit - origin) == pytest.approx(0.04 / 0.05, abs=0.01)


@pytest.mark.parametrize(
    ("details", "guesses"),
    [({"correction_proxies": {"pay": 1.0}}, True), ({"price_aim": 0.1}, True), ({}, False)],
)
def test_only_a_stored_classifier_that_guesses_the_group_is_said_to(details, guesses):
    assert ("guesses the group" in text_of(perfect(details=details))) == guesses


def test_values_that_are_read_alike_are_listed_unless_redacted():
    alike = [{"column": "home", "values": ["Husband", "<Wife>"], "read_as": "Spouse"}]
    assert "home Husband, <Wife> → Spouse" in text_of(perfect(read_alike=alike))
    assert not re.search("Husband|Spouse", text_of(perfect(read_alike=alike), redact=True))


def test_an_estimate_is_rounded_and_the_budget_has_its_unit():
    estimate = {"prompts": 712, "prompts_at_most": 1700, "tokens": 11782, "tokenizer_used": True}
    settings = Options(model="m", method="blend", budget=800)
    *_, using, needs = describe_job(settings, INSPECTION | {"estimate": estimate})
    assert "a --budget of 800 rows" in using
    assert needs.startswith("The job needs about 710 prompts and 12,000 tokens.")
    assert needs.endswith("up to 1,700 prompts.")


@pytest.mark.parametrize("labels", [["no", "yes"], ["<a>", "b", "c"]])
def test_the_printed_scorecard_adds_up_to_a_rows_score(labels):
    rng = np.random.default_rng(0)
    towns = rng.integers(3, size=300)
    frame = pd.DataFrame(
        {
            "<i>town": np.array(["</table>", "Oslo", "Rome (old)"])[towns],
            "plan": rng.choice(["basic", "full"], 300),
            "sex": rng.choice(["F", "M"], 300),
            "ok": np.array(labels)[(towns + (rng.random(300) < 0.2)) % len(labels)],
        }
    )
    fitted = in_memory.fit(frame, label="ok", group="sex", max_gap=1)
    page = in_memory.report(fitted)
    scorecard = page[page.index("The scorecard") : page.index("Provenance")]
    printed = {
        html.unescape(value): np.array(re.findall(r"<td>([^<]*)", cells), float)
        for value, cells in re.findall(r'<td class="words">(.*?)</td>(.*?)</tr>', scorecard, re.S)
    }
    rows = frame[:20]
    totals = [
        printed["base points"] + printed[town] + printed[plan] for town, plan, *_ in rows.values
    ]
    scores = Classifier(fitted.saved).predict(rows)["score"]
    assert np.max(totals, axis=1) == pytest.approx(scores, abs=0.015)
    assert "<i>town" not in page
    assert "Oslo" not in in_memory.report(fitted, redact=True)


def test_the_first_screen_names_a_limited_gap_that_is_not_in_selection_rates():
    result = by_counts(30, 10, 5, 15, 20, 20, 0, 40)
    result["settings"]["fairness"] = "equal-opportunity"
    assert "Opportunity gap 25.0 points. The verdict is on this gap" in text_of(result)
