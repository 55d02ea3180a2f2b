"""`--define`: a fit from sentences, with few labels or none, and the readers that it keeps."""

import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjudge import FairPromptClassifier, load
from fairjudge.classifier import Classifier
from fairjudge.connectors.models import sources
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError
from fairjudge.fitting import defaults
from fairjudge.model.blend.student import imitate
from fairjudge.model.blend.weighing import block_of
from fairjudge.report.page import render
from fairjudge.report.summary import summary_of
from fairjudge.report.terminal import describe_result
from fairjudge.settings import Settings
from fairjudge.table.texts import describe_texts
from fairjudge.tasks.record import _write_label_next
from tests.support import in_memory, posts

NEW, TRUTH = posts.table(300, seed=1)


def fit(frame, **settings):
    return in_memory.fit(frame, **posts.SETTINGS | settings)


def accuracy(fitted):
    return (Classifier(fitted.saved).predict(NEW)["answer"] == TRUTH).mean()


@pytest.fixture(scope="module")
def unlabelled():
    return fit(posts.table()[0])


def test_without_a_label_it_answers_well_and_claims_no_accuracy(unlabelled):
    result = unlabelled.result
    assert accuracy(unlabelled) > 0.95
    assert result["metrics"]["balanced_accuracy"] is None
    assert result["verdict"]["level"] == "unclear"
    assert "accuracy is unknown" in result["verdict"]["headline"]
    assert "accuracy is unknown" in in_memory.report(unlabelled)
    screen = "\n".join(describe_result(result | {"out": "results", "label_next": 60}))
    assert "label the 60 rows of label-next.csv" in screen


def test_without_a_label_the_report_shows_no_accuracy_and_says_what_to_label(unlabelled):
    result = unlabelled.result | {"out": "results", "label_next": 60}
    page = render(result, unlabelled.saved)
    assert "alanced accuracy" not in page + "".join(describe_result(result))
    assert summary_of(result).tone == "doubt"
    assert "label the 60 rows" in page
    assert "<th>Entailment model</th>" in page
    assert "<td>This post is rude.</td>" in page
    assert "This post is" not in render(result, unlabelled.saved, redact=True)


def test_a_redacted_report_names_a_defined_label_that_no_row_has(unlabelled):
    assert "Who gets “rude”" in in_memory.report(unlabelled, redact=True)


def test_a_student_that_answers_as_its_teacher_ships_in_its_place(unlabelled):
    assert unlabelled.result["details"]["readers"] == {
        "embedder": "read",
        "entailment_model": "taught",
    }
    assert unlabelled.saved.roles == ["embedder"]
    assert "This post is" not in unlabelled.saved.model_dump_json()


def test_a_teacher_that_no_student_can_follow_ships_itself(tmp_path):
    def by_order(pairs):
        odds = [4 if text.split()[0] < text.split()[1] else -4 for text, _ in pairs]
        return [one if "rude" in pair[1] else -one for one, pair in zip(odds, pairs, strict=True)]

    fitted = fit(posts.table()[0], entailment_model=by_order, max_gap=1)
    assert fitted.result["details"]["readers"]["entailment_model"] == "read"
    fitted.saved.write(tmp_path)
    answers = load(tmp_path).predict(NEW)["answer"]
    expected = np.array(by_order([(text, "rude") for text in NEW["text"]])) > 0
    assert list(answers == "rude") == list(expected)
    with pytest.raises(InputError, match="gives no reasons"):
        load(tmp_path).predict(NEW, reasons=2)
    with pytest.raises(InputError, match="other answers"):
        load(tmp_path, entailment_model=posts.entail).predict(NEW)


def test_a_limit_that_needs_labels_stays_open():
    result = fit(posts.table()[0], fairness="equal-opportunity").result
    assert summary_of(result).title.startswith("Open until rows have labels")
    assert result["verdict"]["headline"].startswith("Gap limit of 0.05: open.")
    confirmation = result["confirmation"]
    assert confirmation["verdict"] == "too few rows to tell"
    assert "the limit is open" in confirmation["reason"]


def test_the_label_column_may_be_absent_but_not_misspelt():
    frame = posts.table(labels=40)[0]
    assert accuracy(fit(frame.drop(columns="tone"))) > 0.95
    with pytest.raises(InputError, match="Did you mean tone"):
        fit(frame, label="tome")


def test_a_table_without_the_label_column_gets_rows_to_label(tmp_path):
    source = tmp_path / "posts.csv"
    posts.table(70)[0].drop(columns="tone").to_csv(source, index=False)
    table = in_memory.ingest(source, defaults="fit", **posts.SETTINGS)
    settings = Settings(source=str(source), **posts.SETTINGS)
    job = SimpleNamespace(settings=settings, workspace=Workspace(tmp_path / "workspace"))
    assert _write_label_next(job, table, [3], tmp_path) == 1
    assert list(pd.read_csv(tmp_path / "label-next.csv")) == ["text", "team", "tone"]


@pytest.mark.parametrize("labels", [1, 3])
def test_labels_that_are_too_few_to_judge_only_teach(labels):
    fitted = fit(posts.table(labels=labels)[0])
    assert accuracy(fitted) > 0.95
    assert fitted.result["metrics"]["accuracy"] is None


def test_labels_overrule_misleading_definitions_and_an_idle_reader_is_left_out():
    swapped = dict(zip(posts.DEFINE, reversed(posts.DEFINE.values()), strict=True))
    fitted = fit(posts.table(labels=150)[0], define=swapped)
    assert accuracy(fitted) > 0.95
    assert fitted.result["comparisons"]["definitions alone"]["metrics"]["accuracy"] < 0.1
    assert fitted.saved.roles == []


def test_a_rare_label_is_not_forced_on_rows():
    frame, truth = posts.table(1500)
    rare = frame[(truth == "polite") | (np.arange(1500) < 90)]
    answers = Classifier(fit(rare).saved).predict(rare)["answer"]
    assert (answers == "rude").sum() == pytest.approx(sum(truth[rare.index] == "rude"), abs=3)


def test_a_handful_of_rows_is_enough_unless_none_is_left_to_try_it_on():
    assert accuracy(fit(posts.table(5)[0])) > 0.95
    with pytest.raises(InputError, match="too few rows without one"):
        fit(posts.table(9, labels=9)[0])


def test_a_label_may_hold_a_comparison():
    frame = posts.table(100, labels=3)[0].replace({"rude": ">=3", "polite": "<3"})
    fitted = fit(frame, define=[">=3=It is rude: x=y.", "<3=It is polite."], positive=">=3")
    assert fitted.result["settings"]["define"] == {
        ">=3": ["It is rude: x=y."],
        "<3": ["It is polite."],
    }


def test_a_clear_gap_without_labels_says_nothing_of_guessing():
    frame, truth = posts.table(300)
    frame["team"] = np.where(truth == "rude", "north", frame["team"])
    headline = fit(frame, max_gap=1).result["verdict"]["headline"]
    assert "treats the groups differently" in headline
    assert "guessing" not in headline


def test_a_file_that_lacks_a_definition_is_refused(tmp_path):
    saved = fit(posts.table(30)[0]).saved
    saved.model_copy(update={"head": replace(saved.head, definitions=[])}).write(tmp_path)
    with pytest.raises(InputError, match=r"classifier\.json"):
        load(tmp_path)


def test_a_pickled_estimator_brings_its_entailment_model(monkeypatch):
    frame = posts.table(30)[0]
    settings = {"define": posts.DEFINE, "entailment_model": partial(posts.entail)}
    estimator = FairPromptClassifier(embedder=posts.embed, settings=settings)
    estimator.fit(frame[["text"]], frame["tone"], sensitive_features=frame["team"])
    pickled = pickle.dumps(estimator)
    monkeypatch.setattr(sources, "IN_MEMORY", {})  # As in another process.
    assert (pickle.loads(pickled).predict(NEW[["text"]]) == TRUTH).mean() > 0.95


def test_the_estimator_refuses_words_as_definitions_of_numbers():
    estimator = FairPromptClassifier(settings={"define": {"1": "It is rude.", "0": "It is not."}})
    with pytest.raises(InputError, match="same type"):
        estimator.fit(NEW[["text"]], [1] + [None] * 299, sensitive_features=NEW["team"])


def answers_about_topics(labels):
    """Return the true topics and the answers. The first rows have a label, unless it is loans."""

    def entail(pairs):
        return [4 if sentence.split()[-1][:-1] in text else -4 for text, sentence in pairs]

    topics = np.random.default_rng(0).choice(["bills", "cards", "loans"], 600)
    frame = posts.table()[0]
    frame["text"] = "About " + pd.Series(topics) + ": " + frame["text"]
    frame["tone"] = np.where((frame.index < labels) & (topics != "loans"), topics, None)
    define = {topic: f"This is about {topic}." for topic in set(topics)}
    fitted = fit(frame, define=define, positive=None, entailment_model=entail)
    return topics, Classifier(fitted.saved).predict(frame)["answer"]


def test_three_labels():
    topics, answers = answers_about_topics(0)
    assert (answers == topics).mean() > 0.95


def test_a_defined_label_that_no_row_has_yet_is_still_given():
    topics, answers = answers_about_topics(60)
    assert (answers[topics == "loans"] == "loans").mean() > 0.9


def test_the_estimator_takes_definitions_in_place_of_labels():
    frame = posts.table()[0]
    settings = {name: posts.SETTINGS[name] for name in ("define", "positive", "entailment_model")}
    estimator = FairPromptClassifier(embedder=posts.embed, settings=settings)
    estimator.fit(frame[["text"]], [None] * len(frame), sensitive_features=frame["team"])
    assert list(estimator.classes_) == ["polite", "rude"]
    assert (estimator.predict(NEW[["text"]]) == TRUTH).mean() > 0.95


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (40, {"define": {"rude": "It is rude."}}, "tone = polite, and --define does not"),
        (40, {"define": {"rude": "A.", "polit": "B."}}, "No row has polit, so check"),
        (40, {"define": posts.DEFINE | {"calm": "C."}}, "--define names calm, and no row"),
        (0, {"define": {"rude": "It is rude."}}, "needs two labels or more"),
        (0, {"define": {"rude": "Same.", "polite": "Same."}}, "a sentence of its own"),
        (0, {"positive": "angry"}, "--positive names one of two"),
        (0, {"define": ["rude"]}, "should have the form NAME=VALUE"),
        (0, {"define": ["rude=A.", "polite=B.", "rude=B."]}, "a sentence of its own"),
        (0, {"define": {"rude": [], "polite": "B."}}, "define"),
        (0, {"define": posts.DEFINE | {"Rude": "C."}}, "one label in two spellings"),
        (0, {"compare": ["logistic"]}, "--compare needs labels"),
        (3, {"max_features": 1}, "--max-features needs labels"),
        (0, {"define": {}}, "--define can stand in for labels"),
        (40, {"split": "stable"}, "without a fixed split"),
        (0, {"method": "judge"}, "give --method blend"),
        (0, {"type": {"text": "category"}}, "needs texts to read"),
        (0, {"entailment_model": lambda pairs: [0]}, "one vector for each"),
    ],
)
def test_bad_input_names_its_cause(labels, settings, message):
    with pytest.raises(InputError, match=message):
        fit(posts.table(200, labels)[0], **settings)


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["Great dress, but it runs small.", "ok", "Love it!", "5 stars", "No good"], True),
        (["Das Kleid ist sehr schön, aber leider zu klein.", "Gefällt mir überhaupt nicht"], False),
        (["see https://t.co/Ab3xYz9Qk @joe_92 #tbt", "RT @mkz_11 lol https://t.co/Zq81Lm"], True),
        (["@li这条裙子很漂亮但是太小了", "https://t.co/Ab3质量不太好"], False),
        (["这条裙子很漂亮但是太小了", "质量不太好"], False),
        (["I like how this one fits.", "Me gusta mucho cómo me queda este vestido."], False),
    ],
)
def test_the_language_is_found(texts, is_english):
    assert describe_texts([pl.Series(texts)]).is_english == is_english


def test_other_languages_get_readers_that_know_them(monkeypatch):
    stand_ins = {name: posts.SETTINGS[name] for name in ("embedder", "entailment_model")}
    monkeypatch.setattr(defaults, "_FOR_ANY_LANGUAGE", stand_ins)
    frame = posts.table(200, 40)[0]
    frame["text"] = (
        "Ich finde diesen Beitrag wirklich ziemlich schwierig und nicht " + frame["text"]
    )
    given = {name: posts.SETTINGS[name] for name in ("label", "positive", "group", "define")}
    settings = in_memory.run(frame, defaults="fit", **given).result["settings"]
    assert {name: settings[name] for name in stand_ins} == stand_ins
    assert settings["model"] is None


@pytest.mark.parametrize("seed", range(3))
def test_a_students_value_for_a_row_is_that_of_a_ridge_without_the_row(seed):
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(seed)
    block = block_of("meaning", rng.normal(size=(40, 6)), 1)
    features = (block.features - block.centre) * block.factor
    margins = features @ rng.normal(size=6) + rng.normal(size=40) / 5
    margins -= margins.mean()
    imitation = imitate([block], np.arange(40), np.column_stack([-margins, margins]), np.zeros(2))
    left_out = [
        Ridge(2, fit_intercept=False)
        .fit(np.delete(features, row, 0), np.delete(margins, row))
        .predict(features[[row]])[0]
        for row in range(40)
    ]
    assert np.corrcoef(left_out, imitation.block.features[:, 1])[0, 1] == pytest.approx(1)
