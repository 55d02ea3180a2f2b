"""`fairjudge.Classifier`, on saved classifiers that are written by hand."""

import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fairjudge
from fairjudge import Classifier, InputError
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.model.file import SavedClassifier
from fairjudge.settings.models import ModelSettings
from tests.support import loans, models, saved

ROWS = saved.rows(40)
EMPTY_ROW = dict.fromkeys(ROWS[0], "")
ALWAYS_NO = "python:tests.support.models:always_zero"


@pytest.fixture(params=["prompt", "head"])
def kind(request):
    return request.param


@pytest.fixture
def folder(kind, tmp_path):
    return (saved.with_head if kind == "head" else saved.with_prompt)(tmp_path / "run")


@pytest.fixture
def margins(kind):
    return (saved.head_margins if kind == "head" else saved.prompt_margins)(ROWS)


def test_answers_are_those_worked_out_by_hand(folder, margins):
    classifier = fairjudge.load(folder)
    answers = classifier.predict(ROWS)
    assert_allclose(answers["probability"], expit(margins), atol=1e-5)
    assert_array_equal(answers["answer"], np.where(margins > 0.25, "yes", "no"))
    assert_array_equal(classifier.predict_proba(ROWS)[:, 1], answers["probability"])
    assert_array_equal(classifier.answer(ROWS).predictions, answers["prediction"])


def test_an_empty_row_is_answered_only_if_every_row_must_be(folder, capsys):
    classifier = fairjudge.load(folder, model=ALWAYS_NO)
    answers = classifier.predict([ROWS[0], EMPTY_ROW])
    assert answers["prediction"].isna().tolist() == [False, True]
    assert "is empty, so there is no answer" in answers["answer_note"][1]
    assert "in 1 of 2 rows, every column" in capsys.readouterr().err
    forced, _ = classifier.predict_every_row(pd.DataFrame([ROWS[0], EMPTY_ROW]))
    assert forced.predictions.max() < 2
    assert_allclose(forced.probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("settings", [{}, {"model": "python:tests.support.loans:hasty"}])
def test_it_answers_the_same_after_saving_or_pickling(folder, tmp_path, settings):
    classifier = fairjudge.load(folder, **settings)
    expected = classifier.predict(ROWS)
    classifier.save(tmp_path / "new" / "copy")
    assert fairjudge.load(tmp_path / "new" / "copy").predict(ROWS).equals(expected)
    assert pickle.loads(pickle.dumps(classifier)).predict(ROWS).equals(expected)


def test_a_pickle_holds_no_open_model(folder):
    classifier = fairjudge.load(folder, model=lambda prompts, labels: loans.model(prompts, labels))
    expected = classifier.predict(ROWS)
    assert pickle.loads(pickle.dumps(classifier)).predict(ROWS).equals(expected)


def test_saving_destroys_no_file_of_the_users(folder, tmp_path):
    (tmp_path / "classifier.json").write_text("mine")
    fairjudge.load(folder).save(tmp_path)
    assert fairjudge.load(tmp_path).labels == ["no", "yes"]
    assert (tmp_path / "kept-1" / "classifier.json").read_text() == "mine"


def test_saving_into_a_file_is_refused(folder):
    with pytest.raises(InputError, match="Cannot write to the folder"):
        fairjudge.load(folder).save(folder / "classifier.json")


def test_it_writes_nothing_without_a_workspace(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    before = set(tmp_path.rglob("*"))
    fairjudge.load(folder).predict(ROWS)
    assert set(tmp_path.rglob("*")) == before


def test_scores_in_a_workspace_are_not_paid_for_twice(folder, tmp_path):
    distinct = len({saved.prompt_for(row) for row in ROWS})
    for expected in (distinct, 0):
        answers = fairjudge.load(folder, workspace=tmp_path / "workspace").answer(ROWS)
        assert answers.cost.prompts_scored == expected


def test_it_keeps_no_vectors_from_one_prediction_to_the_next(tmp_path):
    classifier = fairjudge.load(saved.with_head(tmp_path))
    models.embedded.clear()
    for _ in range(2):
        classifier.predict(ROWS[0])
    assert models.embedded == [ROWS[0]["note"]] * 2


def test_it_uses_the_local_model_that_a_run_has_open(tiny_folder, tmp_path):
    open_models = OpenModels()
    model = open_models.language_model(ModelSettings(model=str(tiny_folder), device="cpu"))
    engine = model.engine
    folder = saved.with_prompt(tmp_path, model=str(tiny_folder), dtype="float32")
    classifier = Classifier(SavedClassifier.read(folder), open_models=open_models, device="cpu")
    assert classifier.answer(ROWS[:2]).cost.tokens_computed > 0
    assert classifier.models.model.engine is engine


def test_models_without_a_workspace_remember_and_give_what_a_workspace_would(tmp_path):
    owner = fairjudge.load(saved.with_head(tmp_path / "run")).models
    prompts = [saved.prompt_for(row) for row in ROWS]
    with StoredModels(Workspace(tmp_path / "workspace"), owner, ["no", "yes"]) as on_disk:
        scores = on_disk.score(prompts)
        vectors = on_disk.embed(prompts)
    models.embedded.clear()
    with StoredModels(None, owner, ["no", "yes"]) as in_memory:
        for _ in range(2):
            assert_array_equal(in_memory.score(prompts), scores, strict=True)
            assert_array_equal(in_memory.embed(prompts), vectors, strict=True)
    assert in_memory.cost == on_disk.cost
    assert sorted(models.embedded) == sorted(set(prompts))


def test_an_embedder_without_a_workspace_embeds_only_new_texts():
    embedder = Embedder(loans.SMALL["embedder"], "cpu")
    embedder.stored(None, ["a", "b"])
    models.embedded.clear()
    vectors = embedder.stored(None, ["c", "a", "c"])
    assert models.embedded == ["c"]
    assert_allclose(vectors, models.embed(["c", "a", "c"]), rtol=1e-6)


def test_predicting_imports_neither_prefect_nor_mlflow_nor_torch(tmp_path):
    program = (
        "import sys, fairjudge;"
        f"fairjudge.load({str(saved.with_prompt(tmp_path))!r}).predict({ROWS[0]!r});"
        "print([name for name in ('prefect', 'mlflow', 'torch') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
