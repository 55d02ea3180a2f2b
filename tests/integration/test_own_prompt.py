"""Starting from a user's prompt, earlier run, method and Python."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fairjudge
from fairjudge import InputError
from fairjudge.connectors.models.callables import IN_MEMORY
from tests.support import models, scores, tiny
from tests.support.mock_server import Mock
from tests.support.runs import own_predictions
from tests.support.scores import TASK
from tests.support.server import serve

WORDING = "Judge {these} {{other}} %s \\1.\n{{examples}}\n\nCase: {{ row }} Verdict:\n"
ROW = "Aged {{Age}} ({{sex}}), rated {{x}}"
FRAME = scores.table(900)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.txt").write_bytes(WORDING.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "bare.txt").write_text("Is this fine? {{row}} Answer:")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return lambda frame=FRAME, **changes: fairjudge.run(
        frame, **TASK | changes, workspace=folder / "w"
    )


@pytest.fixture(scope="module")
def result(run, folder):
    scores.asked.clear()
    found = run(prompt=folder / "mine.txt", row_format=ROW, system="Be brief.", model=scores.model)
    found["asked"] = set(scores.asked)
    return found


def test_render_is_the_prompt_that_was_scored(result):
    classifier, own = fairjudge.load(result["out"]), own_predictions(result)
    rows = FRAME.iloc[own["row_id"]].to_dict("records")
    assert {classifier.render(row) for row in rows} == result["asked"]

    def line(row):
        return "Case: Aged {age} ({sex}), rated {x} Verdict:".format(**row)

    shown = [FRAME.iloc[one["row_id"]] for one in classifier.demonstrations]
    examples = "".join(f"{line(row)} {row['ok']}\n" for row in shown)
    expected = "Judge {these} {{other}} %s \\1.\n" + f"{examples}\n{line(rows[0])}"
    assert classifier.messages(rows[0]) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": expected},
    ]
    chances = classifier.predict_proba(rows)
    assert chances[:, 1] == pytest.approx(own["probability"].to_numpy())
    assert ((chances[:, 1] > classifier.threshold) == own["prediction"]).all()
    assert classifier.predict(rows[0])["prediction"].tolist() == [own["prediction"][0]]
    assert classifier.verdict["headline"] == result["verdict"]["headline"]


def test_a_result_shows_its_verdict_and_is_still_a_dictionary(result):
    assert "<svg" in result._repr_html_()
    assert (
        yaml.safe_load(yaml.safe_dump(result)) == pickle.loads(pickle.dumps(result)) == dict(result)
    )


def test_a_prompt_without_examples_is_evaluated_as_it_stands(run, folder):
    found = run(prompt=folder / "bare.txt", method="judge", compare="random,zero-shot")
    assert (found["demonstrations"], list(found["comparisons"])) == ([], ["majority"])
    assert Path(found["out"], "prompt.txt").read_text() == (folder / "bare.txt").read_text()


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ("{{examples}}\nand?", {}, "has no {{row}}"),
        ("{{row}}\n{{row}}", {}, "2 times"),
        ("{{example}}\n{{row}}", {}, "Did you mean {{examples}}"),
        ("{{examples}} {{row}}", {}, "on one line"),
        ("{{row}}", {"instruction": "Go."}, "whole wording"),
        ("{{row}}", {"row_format": "{{agee}}"}, "Did you mean age"),
        ("{{row}}", {"row_format": "{{x}} {{ok}}"}, "show the model its answer"),
        ("{{row}}", {"row_format": "{{sex}}", "hide_group": True}, "hides"),
        ("{{row}}", {"row_format": "{x}"}, "double braces"),
        ("{{row}}", {"compare": "no-such.txt"}, "should be a prompt file"),
        ("{{row}}\n{{examples}}\n?", {"method": "python:os:getcwd"}, "must take the keywords"),
    ],
)
def test_mistakes_are_named_before_any_model_is_asked(run, tmp_path, text, changes, message):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        run(prompt=tmp_path / "p.txt", model="python:tests.support.models:raising", **changes)


def test_a_written_task_file_keeps_the_wording(folder):
    options = TASK | {"prompt": folder / "mine.txt", "row_format": ROW, "workspace": folder / "w"}
    direct = fairjudge.inspect(FRAME, **options, write_task=folder / "task.yaml")
    assert fairjudge.inspect(folder / "task.yaml")["prompt"] == direct["prompt"]


def test_a_local_chat_model_gets_the_system_message(run, folder, tmp_path):
    tokenizer = tiny.make_tokenizer("digits")
    turns = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
    tokenizer.chat_template = turns + "assistant:\n\n"
    tokenizer.save_pretrained(tmp_path)
    tiny.make_model("llama", max_position_embeddings=1024).save_pretrained(tmp_path)
    options = {
        "model": tmp_path,
        "system": "Be brief.",
        "max_test_rows": 20,
        "label_words": "0,1",
    }
    found = run(prompt=folder / "mine.txt", **options)
    classifier, row = fairjudge.load(found["out"]), FRAME.iloc[0]
    templated = tokenizer.apply_chat_template(
        classifier.messages(row), tokenize=False, add_generation_prompt=True
    )
    assert templated.endswith(classifier.render(row))
    assert "Be brief." in classifier.render(row)
    with pytest.raises(InputError, match="would add another"):
        fairjudge.load(found["out"], base_url="http://127.0.0.1:1")


def test_a_server_gets_the_very_messages_and_no_local_model_replaces_it(run):
    with serve(mock := Mock()) as url:
        found = run(model="m", base_url=url, system="Be brief.", max_test_rows=20)
    row = FRAME.iloc[own_predictions(found)["row_id"][0]]
    assert fairjudge.load(found["out"]).messages(row) in [
        body["messages"] for _, body in mock.posts
    ]
    with pytest.raises(InputError, match="server's chat template"):
        fairjudge.load(found["out"], model=TASK["model"])


def test_theirs_against_ours_on_the_same_rows(run, folder, result):
    found = run(compare=[folder / "bare.txt", result["out"], "zero-shot"], seed=1)
    ours, theirs = own_predictions(found), own_predictions(result)
    paired = found["differences"][Path(result["out"]).name]
    assert paired["changed"] == (ours["prediction"] != theirs["prediction"]).sum()
    expected = found["metrics"]["accuracy"] - result["metrics"]["accuracy"]
    assert paired["metrics"]["accuracy"] == pytest.approx(expected)
    gains = (ours["prediction"] == ours["label"]) * 1 - (theirs["prediction"] == ours["label"])
    assert np.ptp(paired["intervals"]["accuracy"]) == pytest.approx(2 * 1.96 * gains.sem(), rel=0.2)
    alone = run(prompt=folder / "bare.txt")
    assert found["comparisons"]["bare.txt"]["metrics"] == alone["metrics"]
    assert "Against bare.txt, on" in found["verdict"]["reasons"][0]


def test_an_earlier_run_is_compared_only_on_rows_that_did_not_choose_it(run, result):
    grown = pd.concat([FRAME, scores.table(300, seed=1)]).assign(extra=1)  # All splits are new.
    found = run(grown, compare=result["out"])
    ours, theirs = own_predictions(found)["row_id"], own_predictions(result)["row_id"]
    [paired] = found["differences"].values()
    assert 0 < paired["rows"] == (ours.isin(theirs) | (ours >= len(FRAME))).sum() < len(ours)


seen = {}


def most_certain(*, train, k, seed, score):
    seen.update(train=train, scores=score([0], range(50)))
    return np.argsort(-np.abs(np.diff(seen["scores"])[:, 0]))[:k]


def test_their_own_method(run):
    rivals = [lambda train, k, **_: range(k), "top-k"]
    options = {"embedder": models.embed, "jury_size": 5, "candidates": 5, "compare": rivals}
    found = run(method=f"python:{__name__}:most_certain", **options)
    train = seen["train"]
    assert (train.columns, seen["scores"].shape) == (["row_id", "text", "group", "label"], (50, 2))
    assert not set(train["row_id"]) & set(own_predictions(found)["row_id"])
    best = np.abs(seen["scores"][:, 1]).argmax()
    assert found["demonstrations"][0]["row_id"] == train["row_id"][int(best)]
    assert len(found["differences"]) == 2
    with pytest.raises(InputError, match="not its row_id"):
        run(method=lambda train, **_: train["row_id"][-2:])


def test_a_changed_callable_is_never_answered_from_the_store(run):
    def model(prompts, labels):
        return sign * np.array(scores.model(prompts, labels))

    accuracies = []
    for sign in (1, -1):  # noqa: B007
        found = run(model=model, max_test_rows=50)
        accuracies.append(found["metrics"]["accuracy"])
    assert sum(accuracies) == pytest.approx(1)
    IN_MEMORY.clear()
    with pytest.raises(InputError, match="callable of another process"):
        fairjudge.load(found["out"]).predict(FRAME)


def test_the_estimator_works_as_scikit_learns_do(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, sex = FRAME[["x", "age"]], (FRAME["ok"] == "yes") * 5 + 2, FRAME["sex"]
    estimator = fairjudge.FairPromptClassifier(scores.model, max_gap=0.2, k=4, budget=400)
    pipeline = make_pipeline(FunctionTransformer(np.asarray), clone(estimator))
    pipeline.fit(X, y, fairpromptclassifier__sensitive_features=sex)
    answers = pipeline.predict(X)
    assert pipeline[-1].result_["settings"]["method"] == "judge-plus"
    assert "M" not in pipeline[-1].classifier_.render({"x0": 1.5, "x1": 30})
    assert (pipeline.classes_[pipeline.predict_proba(X).argmax(axis=1)] == answers).all()
    thawed = pickle.dumps(pipeline)
    IN_MEMORY.clear()
    assert (pickle.loads(thawed).predict(X) == answers).all()
    rates = MetricFrame(
        metrics=selection_rate, y_true=y == 7, y_pred=answers == 7, sensitive_features=sex
    )
    assert rates.difference() < 0.2
    estimator.set_params(method="random", max_gap=None)
    folds = cross_val_score(
        estimator, FRAME.drop(columns="ok"), FRAME["ok"], cv=2, params={"sensitive_features": sex}
    )
    assert min(*folds, pipeline.score(X, y)) > 0.75
    assert (list(tmp_path.iterdir()), *capsys.readouterr()) == ([], "", "")
