"""Whole runs of the paper's methods, in memory."""

import numpy as np
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from fairjudge import InputError, ModelError
from fairjudge.engine.devices import pick_dtype
from fairjudge.methods import METHODS
from tests.support import in_memory, loans, models, published
from tests.support.models import SMALL
from tests.support.tiny import plain_scores

TABLE = loans.arrow(loans.table(200))


def run(source=TABLE, **changes):
    return in_memory.run(source, **loans.TASK | loans.SMALL | {"compare": "none"} | changes)


def test_compact_keeps_the_jury_and_changes_the_prompt(tmp_path):
    (tmp_path / "raw.csv").write_text(published.compas())
    settings = SMALL | {"data": tmp_path / "raw.csv", "compare": "none"}
    paper = in_memory.run("compas", **settings)
    compact = in_memory.run("compas", **settings, template="compact")
    assert paper.saved.prompt.fill("ROW").endswith("\nROW Recidivism Risk Prediction:")
    assert len(paper.result["jury"]) == 20
    assert compact.result["jury"] == paper.result["jury"]
    assert len(compact.saved.prompt.fill("ROW")) < len(paper.saved.prompt.fill("ROW"))


def test_law_school_has_the_papers_cue(tmp_path):
    (tmp_path / "raw.csv").write_text(published.law_school())
    fitted = in_memory.run("law_school", **SMALL, data=tmp_path / "raw.csv", compare="none")
    assert fitted.saved.prompt.fill("ROW").endswith("\nROW Bar Exam Outcome Prediction:")


@pytest.mark.parametrize(("method", "shown"), [("random", 2), ("zero-shot", 0)])
def test_the_plain_methods_embed_nothing(method, shown):
    result = run(method=method, embedder="python:no_such_module:embed").result
    assert len(result["demonstrations"]) == shown
    assert result["jury"] == []


def test_a_collapsed_model_is_flagged():
    result = run(model=models.always_zero).result
    assert result["collapsed"]
    assert any("collapsed" in warning for warning in result["warnings"])
    assert [row["row_id"] for row in result["demonstrations"]] == result["candidates"][:2]


def test_a_model_with_senseless_scores_is_named():
    with pytest.raises(ModelError, match="returned NaN"):
        run(model=models.not_a_number)
    with pytest.raises(InputError, match=r"shape \(prompts, labels\)"):
        run(model=models.flat)


@pytest.mark.parametrize("model", [{}, {"model": "m", "base_url": "http://127.0.0.1:9"}])
def test_fairicl_says_that_it_needs_weights(model):
    with pytest.raises(InputError, match=r"weights.*--fairicl-model"):
        run(**model, method="fairicl")


def test_tuning_uses_the_validation_rows_alone():
    table = loans.arrow(loans.table(600))
    settings = {"tune_jury_sizes": "3,5,500", "tune_omegas": "0.1,0.7,0.9", "jury_size": None}
    result = run(table, **settings, tune=True).result
    assert run(table, **settings, tune=True, max_test_rows=20).result["tuning"] == result["tuning"]
    best = {name: result["settings"][name] for name in ("jury_size", "omega")}
    trials = [trial for trial in result["tuning"] if trial["jury_size"] == best["jury_size"]]
    near_best = [t for t in trials if t["accuracy"] >= max(t["accuracy"] for t in trials) - 0.03]
    [chosen] = [trial for trial in near_best if trial["omega"] == best["omega"]]
    assert len(trials) == 3
    assert chosen["gap"] == min(trial["gap"] for trial in near_best)
    assert run(table, **best).result["demonstrations"] == result["demonstrations"]


def assert_reproduced(fitted, name):
    """The saved prompt gives the run's probabilities in plain transformers."""
    answers = fitted.answers.filter(role="test")
    prompts = [
        fitted.saved.prompt.fill(text) for text in fitted.table.rows["text"][answers["place"]]
    ]
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(name)
    expected = np.exp(plain_scores(model, tokenizer, prompts))
    assert answers["probabilities"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_a_local_model_answers_as_in_plain_transformers_and_costs_as_estimated(tiny_folder):
    settings = loans.TASK | loans.SMALL | {"compare": "none", "flip_rows": 0, "candidates": 6}
    settings |= {
        "model": tiny_folder,
        "device": "cpu",
        "search": "exhaustive",
        "label_words": "0,1",
    }
    estimate = in_memory.inspect(TABLE, **settings)["estimate"]
    fitted = in_memory.run(TABLE, **settings)
    assert_reproduced(fitted, tiny_folder)
    assert estimate["prompts"] == fitted.result["cost"]["prompts_scored"]
    assert estimate["tokens"] == pytest.approx(fitted.result["cost"]["tokens_computed"], rel=0.25)


def test_fastest_is_recorded_as_the_precision_that_it_stood_for(tiny_folder):
    fitted = run(
        model=tiny_folder, method="zero-shot", max_test_rows=8, dtype="fastest", device="cpu"
    )
    assert fitted.result["model"]["dtype"] == pick_dtype("cpu", "fastest")
    assert fitted.saved.model_settings["dtype"] == pick_dtype("cpu", "fastest")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_a_local_model(tiny_folder, method):
    sizes = {"jury_size": 1, "candidates": 4, "budget": 400, "flip_rows": 0}
    sizes |= {"fcg_rounds": 1, "fairicl_rows": 12, "fairicl_epochs": 1, "fit_rows": 30}
    result = run(model=tiny_folder, method=method, **sizes).result
    assert result["has_classifier"] == (method not in ("fairicl", "fads", "threshold-optimizer"))


@pytest.mark.slow
@pytest.mark.parametrize("chat", [False, True])
def test_real_models(chat):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct" if chat else "HuggingFaceTB/SmolLM2-135M"
    sizes = {"k": 1, "candidates": 2, "jury_size": 1, "max_train_rows": 60, "max_test_rows": 4}
    settings = {"embedder": "all-MiniLM-L6-v2", "compare": "none", "device": "cpu", "flip_rows": 0}
    fitted = in_memory.run("adult", model=name, chat=chat, **settings, **sizes)
    assert_reproduced(fitted, name)
    assert len(fitted.result["model"]["revision"]) == 40
    assert fitted.saved.prompt.fill("").startswith("<|im_start|>") == chat
