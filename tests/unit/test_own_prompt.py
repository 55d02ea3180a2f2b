"""Starting from a user's prompt, method and Python."""

import pickle
import re

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fairjudge
from fairjudge import InputError
from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.sources import IN_MEMORY, with_callables_named
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.job import Job
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse
from tests.support import in_memory, models, scores, tiny
from tests.support.answers import answers_to_test_rows
from tests.support.mock_server import Mock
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


def run(**changes):
    return in_memory.run(FRAME, **TASK | changes)


def test_a_prompt_without_examples_is_evaluated_as_it_stands(folder):
    fitted = run(prompt=folder / "bare.txt", method="judge", compare="random,zero-shot")
    assert fitted.result["demonstrations"] == []
    assert list(fitted.result["comparisons"]) == ["majority"]
    assert fitted.saved.prompt.fill("{{row}}") == (folder / "bare.txt").read_text()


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
def test_mistakes_are_named_before_any_model_is_asked(tmp_path, text, changes, message):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        run(prompt=tmp_path / "p.txt", model="python:tests.support.models:raising", **changes)


def test_a_local_chat_model_gets_the_system_message(folder, tmp_path):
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
    fitted = run(prompt=folder / "mine.txt", **options)
    classifier, row = Classifier(fitted.saved), FRAME.iloc[0]
    templated = tokenizer.apply_chat_template(
        classifier.messages(row), tokenize=False, add_generation_prompt=True
    )
    assert templated.endswith(classifier.render(row))
    assert "Be brief." in classifier.render(row)
    with pytest.raises(InputError, match="would add another"):
        Classifier(fitted.saved, base_url="http://127.0.0.1:1")


def test_a_server_gets_the_very_messages_and_no_local_model_replaces_it():
    with serve(mock := Mock()) as url:
        fitted = run(model="m", base_url=url, system="Be brief.", max_test_rows=20)
    row = FRAME.iloc[answers_to_test_rows(fitted)["row_id"][0]]
    assert Classifier(fitted.saved).messages(row) in [body["messages"] for _, body in mock.posts]
    with pytest.raises(InputError, match="server's chat template"):
        Classifier(fitted.saved, model=TASK["model"])


seen = {}


def most_certain(*, train, k, seed, score):
    seen.update(train=train, scores=score([0], range(50)))
    return np.argsort(-np.abs(np.diff(seen["scores"])[:, 0]))[:k]


def test_their_own_method():
    rivals = [lambda train, k, **_: range(k), "top-k"]
    options = {"embedder": models.embed, "jury_size": 5, "candidates": 5, "compare": rivals}
    fitted = run(method=f"python:{__name__}:most_certain", **options)
    train = seen["train"]
    assert train.columns == ["row_id", "text", "group", "label"]
    assert seen["scores"].shape == (50, 2)
    assert not set(train["row_id"]) & set(answers_to_test_rows(fitted)["row_id"])
    best = np.abs(seen["scores"][:, 1]).argmax()
    assert fitted.result["demonstrations"][0]["row_id"] == train["row_id"][int(best)]
    assert len(fitted.result["differences"]) == 2
    with pytest.raises(InputError, match="not its row_id"):
        run(method=lambda train, **_: train["row_id"][-2:])


def test_a_changed_callable_is_never_answered_from_the_store(tmp_path):
    def model(prompts, labels):
        return sign * np.array(scores.model(prompts, labels))

    settings = TASK | {"source": "rows.csv", "model": model, "max_test_rows": 50}
    accuracies = []
    for sign in (1, -1):  # noqa: B007
        job = Job(
            parse(Settings, with_callables_named(settings)), OpenModels([]), Workspace(tmp_path)
        )
        fitted = fit_in_memory(job, read_frame(FRAME))
        accuracies.append(fitted.result["metrics"]["accuracy"])
    assert sum(accuracies) == pytest.approx(1)
    IN_MEMORY.clear()
    with pytest.raises(InputError, match="callable of another process"):
        Classifier(fitted.saved).predict(FRAME)


def test_the_estimator_works_as_scikit_learns_do(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, sex = FRAME[["x", "age"]], (FRAME["ok"] == "yes") * 5 + 2, FRAME["sex"]
    estimator = fairjudge.FairPromptClassifier(
        scores.model, method="judge-plus", max_gap=0.2, k=4, budget=400
    )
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
    assert list(tmp_path.iterdir()) == []
    assert "".join(capsys.readouterr()) == ""
