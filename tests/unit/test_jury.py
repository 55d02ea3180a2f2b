"""The jury in `fit`, which chooses among wordings, and the report of JUDGE's own search."""

import re
import shlex
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

from fairjudge.classifier import Classifier
from fairjudge.core.fairness.limits import Limits
from fairjudge.model.blend import blender
from fairjudge.model.blend.gaps import Sample
from fairjudge.model.blend.jury import choose_wordings, jury_score
from fairjudge.report.command import command_for
from tests.support import in_memory, posts

NOISY, UNFAIR = "This post is rude, or so.", "This post is rude, or northern."
RUDE, POLITE = posts.DEFINE.values()


def entail(pairs):
    """A noisy wording errs on a fifth of all posts, and an unfair one on the polite of one team."""
    odds = []
    for (text, sentence), plain in zip(pairs, posts.entail(pairs), strict=True):
        if sentence == NOISY and len(text) % 5 == 0:
            plain *= -1
        if sentence == UNFAIR and "aye" in text:
            plain = 12
        odds.append(plain)
    return odds


def fit(rude, labels=0, **settings):
    frame = posts.table(500, labels)[0]
    says_aye = (frame["team"] == "north") & (frame.index % 2 == 0)
    frame.loc[says_aye, "text"] = "aye " + frame["text"]
    define = {"rude": rude, "polite": POLITE}
    own = {"define": define, "entailment_model": "python:tests.unit.test_jury:entail"}
    return in_memory.fit(frame, **posts.SETTINGS | own | settings)


@pytest.mark.parametrize(("labels", "poor"), [(0, [NOISY, UNFAIR]), (40, [UNFAIR])])
def test_the_jury_passes_over_a_noisy_wording_and_an_unfair_one(labels, poor):
    fitted = fit([*poor, RUDE], labels)
    assert fitted.result["details"]["definitions"] == [POLITE, RUDE]
    new, truth = posts.table(300, seed=1)
    assert (Classifier(fitted.saved).predict(new)["answer"] == truth).mean() > 0.95
    assert f"{RUDE} <b>(chosen)</b>" in in_memory.report(fitted)
    assert "This post is" not in in_memory.report(fitted, redact=True)
    words = shlex.split(command_for(fitted.result))
    assert {f"rude={UNFAIR}", f"rude={RUDE}", f"polite={POLITE}"} < set(words)


def test_with_many_labels_no_jury_sits_and_the_first_wording_is_read():
    assert fit([NOISY, RUDE], 65).result["details"]["definitions"] == [POLITE, NOISY]


def test_each_fold_has_a_jury_that_does_not_see_its_labels(monkeypatch):
    seen = []

    def choose(problem, drafter, known, rows):
        chosen = choose_wordings(problem, drafter, known, rows)
        held_out = np.setdiff1d(np.arange(len(problem.train)), known)
        drafter.labels[held_out] ^= 1
        seen.append((len(held_out), choose_wordings(problem, drafter, known, rows) == chosen))
        drafter.labels[held_out] ^= 1
        assert not np.isin(rows, held_out).any()
        return chosen

    monkeypatch.setattr(blender, "choose_wordings", choose)
    fit([NOISY, RUDE], 40)
    assert sorted(seen) == [(0, True)] + [(8, True)] * 5


@given(st.integers(0, 10**6))
def test_the_score_is_balanced_accuracy_less_half_of_a_clear_gap_over_the_limit(seed):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(2, size=(2, 2000))
    logits = np.column_stack([np.zeros(2000), 2 * labels + 2 * groups + rng.normal(size=2000) - 2])
    jury, answers = Sample.of(logits, groups, labels), logits.argmax(axis=1)
    accuracy = balanced_accuracy_score(labels, answers)
    gap = demographic_parity_difference(labels, answers, sensitive_features=groups)
    limits = Limits("dp_gap", 0.05, 0.95)
    assert jury_score(jury, logits, limits) == pytest.approx(accuracy - (gap - 0.05) / 2, abs=1e-3)
    assert jury_score(jury, logits, replace(limits, max_gap=1)) == pytest.approx(accuracy)


def test_the_report_shows_the_jury_the_pruning_and_what_each_pick_changed():
    frame = posts.table(400, labels=400)[0]
    models = {
        "model": "python:tests.support.models:counted",
        "embedder": posts.SETTINGS["embedder"],
    }
    task = {"label": "tone", "positive": "rude", "group": "team"}
    fitted = in_memory.run(frame, **task, **models, k=3, candidates=12, jury_size=5)
    result, page = fitted.result, in_memory.report(fitted)
    cells = result["details"]["cells"]
    for part, name in (("jury", "jurors"), ("candidates", "candidates")):
        found = frame.iloc[result[part]].value_counts(["team", "tone"])
        for cell in cells:
            tone = result["data"]["labels"][cell["label"]]
            assert cell[name] == found.get((cell["group"], tone), 0)
    removed = sum(cell["rows"] for cell in cells) - 20 - 12
    assert re.search(rf"and removed\s+{removed}\.", page)
    for before, step in pairwise(result["steps"]):
        change = 100 * (step["accuracy"] - before["accuracy"])
        assert f"{100 * step['accuracy']:.1f}% ({change:+z.1f})" in page.replace("−", "-")
