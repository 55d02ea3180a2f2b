"""`fairjudge fit`, from a table with few labels to a report, more labels and predictions."""

import csv
import html
import json
import re
import shlex
import shutil
import subprocess
import sys
import zlib
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import balanced_accuracy_score

import fairjudge
from fairjudge import FairPromptClassifier, InputError
from fairjudge.cli import main
from fairjudge.report.brief import describe_fit
from tests.support import loans, models
from tests.support.few_labels import FIT, with_few_labels
from tests.support.loans import with_column
from tests.support.mock_server import Mock
from tests.support.runs import own_predictions
from tests.support.server import serve
from tests.support.task import Task
from tests.support.tiny import make_model, make_tokenizer

READER = f"python:{__name__}:reader"
asked = []


def lending(count=6000):
    """Men earn more, and nearly all live in the east. `id` and `race` should not be read."""
    rows = loans.table(count)
    rows = with_column(
        "income", lambda n, row: str(int(row[3]) + 20_000 * (row[1] == "Male")), rows
    )
    rows = with_column("region", lambda n, r: "east" if r[1] == "Male" and n % 9 else r[5], rows)
    return [["id", "race", *rows[0]], *([f"A{n}", "ab"[n % 2], *r] for n, r in enumerate(rows[1:]))]


def reviews(count=500):
    """No word tells the label. Only `reader` can: it is in the whole sentence's checksum."""
    rng, rows = np.random.default_rng(0), [["text", "sex", "approved"]]
    for _ in range(count):
        text = " ".join(rng.choice(["red", "blue", "coat", "hat", "soft", "long", "warm"], 6))
        rows.append(
            [text, str(rng.choice(["F", "M"])), ["no", "yes"][zlib.crc32(text.encode()) % 2]]
        )
    return rows


def reader(prompts, labels):
    asked.extend(prompts)
    texts = [re.search(r"(\w+ ){5}\w+", prompt.rsplit("\n", 1)[1])[0] for prompt in prompts]
    return [[0, zlib.crc32(text.encode()) % 2 * 4 - 2] for text in texts]


def frame_of(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def fit(folder):
    def fit(rows, labelled=range(60), **changes):
        source = loans.write_csv(folder / "t.csv", with_few_labels(rows, labelled))
        return fairjudge.fit(source, **{"workspace": folder / "w"} | FIT | changes)

    return fit


@pytest.fixture(scope="module")
def printed(folder):
    """All that the command says, with its results in `out`."""
    source = loans.write_csv(folder / "lending.csv", with_few_labels(lending(), range(60)))
    given = {name: FIT[name] for name in ("label", "group", "model", "embedder")}
    given |= {"out": folder / "out", "workspace": folder / "w"}
    with redirect_stdout(said := StringIO()), redirect_stderr(said):
        assert main(["fit", str(source), *models.flags(given), "--redact"]) == 0
    return said.getvalue()


@pytest.fixture(scope="module")
def result(folder, printed):
    return json.loads((folder / "out/result.json").read_text())


def test_it_says_on_one_screen_what_it_chose_found_and_advises(printed):
    assert len(printed.splitlines()) <= 25
    for expected in (
        "sex (protected), id (an identifier), race (sensitive)",
        "It reads age.",
        "Cross-validated on 60 labels",
        "prompt alone",
        "regression alone",
        "label-next.csv",
    ):
        assert expected in printed


def test_its_figures_hold_on_rows_that_it_never_saw(result):
    new = frame_of(lending(12_000))[6000:]
    answers = fairjudge.load(result["out"]).predict(new.drop(columns=["sex", "id", "race"]))
    labels, predictions = 1 * (new["approved"] == "yes"), answers["prediction"]
    low, high = result["intervals"]["balanced_accuracy"]
    assert 0.55 < low < balanced_accuracy_score(labels, predictions) < high
    assert demographic_parity_difference(labels, predictions, sensitive_features=new["sex"]) < 0.05
    own = own_predictions(result)
    assert (len(own), result["metrics"]["balanced_accuracy"]) == (
        60,
        pytest.approx(balanced_accuracy_score(own["label"], own["prediction"])),
    )
    sources = result["confirmation"]["rows_by_source"]
    assert sources["cross_validated"] == 60
    assert 2800 < sources["unlabelled"] < 3150


def test_the_rivals_gaps_are_measured_on_the_same_rows_where_that_is_free(result):
    def rows(figures):
        return sum(group["rows"] for group in figures["groups"])

    rivals = result["comparisons"]
    assert rows(rivals["regression alone"]) == rows(rivals["no limit"]) == rows(result) > 2800
    assert rows(rivals["prompt alone"]) == 60
    assert np.ptp(rivals["no limit"]["intervals"]["dp_gap"]) < 0.1
    assert np.ptp(rivals["prompt alone"]["intervals"]["dp_gap"]) > 0.2


def test_the_rows_without_a_label_show_a_proxy_that_the_few_labelled_ones_hide(fit):
    found = fit(lending(600), range(20))
    assert [proxy["column"] for proxy in found["proxies"]] == ["region"]


def test_it_says_why_a_classifier_is_no_good(fit):
    found = fit(with_column("approved", lambda n, row: ["no", "yes"][n % 2], lending(600)))
    assert describe_fit(found)[0].endswith("it is not clearly better than guessing.")


def test_a_table_that_needs_no_model_predicts_without_torch(result, folder):
    assert result["details"]["model_use"] in ("taught", "no gain")
    code = (
        f"import sys, fairjudge; found = fairjudge.load({result['out']!r}).predict(sys.argv[1]);"
        "assert len(found) == 6000 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, folder / "lending.csv"], check=True, cwd=folder)
    assert json.loads((folder / "out/classifier.json").read_text())["format"] == 2


def test_the_report_shows_the_head_and_its_command_repeats_it(result, folder, capsys):
    page = html.unescape((folder / "out/report.html").read_text())
    for heading in ("rests on", "proxies from which it guesses sex", "more labels would give"):
        assert heading in page
    assert f"right on {result['metrics']['accuracy']:.0%} of the labelled held-out rows" in page
    dots = re.findall(r'class="(fj-own|fj-rival)"[^>]*/><text class="fj-number"[^>]*>(\d)<', page)
    assert dots[-2:] == [("fj-rival", "2"), ("fj-own", "1")]
    assert next(iter(result["details"]["correction_proxies"])) == "region"
    command = shlex.split(re.search("<pre>fairjudge (.*)</pre>", page)[1])
    assert main([*command, "--workspace", str(folder / "new"), "--out", str(folder / "again")]) == 0
    assert "Cross-validated on 60 labels" in capsys.readouterr().out
    first, again = (
        json.loads((folder / n / "classifier.json").read_text()) for n in ("out", "again")
    )
    assert (again["head"], again["offsets"]) == (first["head"], first["offsets"])


def test_picked_rows_teach_but_do_not_judge_and_stored_work_is_reused(fit, tmp_path):
    rows, own = with_column("id", lambda n, row: f"R{n}", reviews()), {"model": READER}
    rows = [[row[-1], *row[:-1]] for row in rows]
    first = fit(rows, range(30), **own, workspace=tmp_path)
    with Path(first["out"], "label-next.csv").open(encoding="utf-8-sig") as file:
        header, *wanted = csv.reader(file)
    places = [int(row[0][1:]) for row in wanted]
    assert (header, len(places), min(places) >= 30) == (rows[0], 30, True)
    assert wanted == [[*rows[place + 1][:-1], ""] for place in places]

    asked.clear()
    second = fit(rows, [*range(30), *places], **own, workspace=tmp_path)
    assert second["cross_validation"] == {"folds": 5, "judged": 45, "picked": 15}
    judged = own_predictions(second).dropna(subset="prediction")["row_id"]
    assert set(judged) == {*range(30), *places[1::2]}
    assert len(asked) < first["cost"]["prompts_scored"] / 4


def test_a_model_that_knows_more_than_the_words_is_kept(fit):
    found, new = fit(reviews(), range(20), model=READER), frame_of(reviews(700))[500:]
    assert found["details"]["model_use"] == "read"
    assert found["comparisons"]["regression alone"]["metrics"]["balanced_accuracy"] < 0.8
    answers = fairjudge.load(found["out"]).predict(new[["text"]])["answer"]
    assert (answers == new["approved"]).mean() > 0.95


def test_a_server_gives_the_margin_alone(fit):
    def top(prompt):
        [[_, margin]] = reader([prompt], None)
        return {" no": -3.0, " yes": margin - 3.0}

    with serve(Mock(top=top)) as url:
        found = fit(reviews(120), range(30), model="m", base_url=url)
    assert next(iter(found["details"]["rests_on"])) == "the model's answer"
    assert "the model's hidden state" not in found["details"]["rests_on"]


@pytest.fixture(scope="module")
def with_states(fit, tiny_folder):
    """The label is the last word, which a random model's state tells and a bag of words does not."""
    rng, rows = np.random.default_rng(0), [["text", "sex", "approved"]]
    for n in range(160):
        words = [*rng.choice(["Male", "White", "Sales", "Private", "Black"], 4), "Wife", "Husband"]
        words[-2:] = words[-2:][:: 1 if n % 2 else -1]
        rows.append([" ".join(words), "FM"[n // 2 % 2], ["no", "yes"][n % 2]])
    own = {"model": str(tiny_folder), "dtype": "float32", "max_gap": 1}
    return fit(rows, range(80), **own, embedder=f"python:{__name__}:lengths"), frame_of(rows)[80:]


def lengths(texts):
    return [[len(text), 1] for text in texts]


def test_a_local_models_hidden_state_is_read_saved_and_served(with_states, folder, monkeypatch):
    found, new = with_states
    assert next(iter(found["details"]["rests_on"])) == "the model's hidden state"
    answers = fairjudge.load(found["out"]).predict(new)
    assert (answers["answer"] == new["approved"]).mean() > 0.8
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/w/mlflow.db")
    served = mlflow.pyfunc.load_model(f"runs:/{found['mlflow_run_id']}/model").predict(
        new[["text"]]
    )
    assert list(served["probability"]) == pytest.approx(list(answers["probability"]), abs=1e-4)


def test_a_head_refuses_another_model_but_not_a_copy(with_states, tiny_folder, tmp_path):
    found, new = with_states
    copy = shutil.copytree(tiny_folder, tmp_path / "copy")
    assert len(fairjudge.load(found["out"], model=str(copy)).predict(new)) == 80
    make_model("llama", initializer_range=0.1).save_pretrained(tmp_path / "other")
    make_tokenizer("digits").save_pretrained(tmp_path / "other")
    for other in (str(tmp_path / "other"), READER):
        with pytest.raises(InputError, match=r"fitted with|hidden state"):
            fairjudge.load(found["out"], model=other).predict(new)


@pytest.mark.parametrize(
    "damage",
    [
        lambda head: head["label"]["weights"][0].pop(),
        lambda head: head["encodings"].pop(),
        lambda head: head["correction"]["prices"].pop(),
        lambda head: head["label"]["intercepts"].__setitem__(0, float("nan")),
    ],
)
def test_a_damaged_head_is_refused(result, tmp_path, damage):
    saved = json.loads(Path(result["out"], "classifier.json").read_text())
    damage(saved["head"])
    (tmp_path / "classifier.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        fairjudge.load(tmp_path)


@pytest.mark.parametrize("fairness", ["demographic-parity", "equal-opportunity"])
def test_three_labels_and_a_group_without_any_label(fit, fairness):
    rows = with_column("approved", lambda n, row: "abc"[(int(row[3]) - 10_000) // 30_000], None)
    rows = with_column("sex", lambda n, row: "Other" if n > 330 else row[1], rows)
    found = fit(rows, positive=None, fairness=fairness)
    assert found["metrics"]["balanced_accuracy"] > 0.6
    assert found["confirmation"]["verdict"] != "met"
    if fairness == "equal-opportunity":
        assert "Other" in found["confirmation"]["reason"]
    else:
        assert {group["group"] for group in found["groups"]} == {"Female", "Male", "Other"}


def _worded(rows):
    return with_column("approved", lambda n, row: {"yes": "keep", "no": "drop"}[row[-1]], rows)


@pytest.mark.parametrize(
    ("change", "labelled", "settings", "message"),
    [
        (list, 6, {}, "too few labels.*at least 10"),
        (list, 0, {}, "label"),
        (lambda rows: with_column("approved", lambda n, row: "yes", rows), 40, {}, "approved"),
        (lambda rows: with_column("sex", lambda n, row: "Male", rows), 40, {}, "two groups"),
        (_worded, 40, {"positive": None, "min_ratio": 0.8}, "--positive drop or keep"),
        (list, 40, {"compare": "judge"}, "needs a fixed split"),
        (list, 40, {"method": "random", "miss_cost": 3}, "--miss-cost is for"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_asked(fit, change, labelled, settings, message):
    with pytest.raises(InputError, match=message):
        fit(change(loans.table()), range(labelled), model=READER, **settings)


def test_positive_is_not_needed_for_parity_and_feature_overrules_the_columns(fit):
    found = fit(_worded(lending(300)), positive=None, feature=["income", "race"])
    assert fairjudge.load(found["out"]).labels == ["drop", "keep"]
    assert set(found["details"]["rests_on"]) >= {"income", "race"}


@pytest.mark.parametrize("blank", [None, np.nan])
def test_the_estimator_takes_rows_without_a_label(blank):
    frame = frame_of(loans.table()).astype({"income": int})
    truth = frame["approved"].map({"no": 3, "yes": 7}) if blank is not None else frame["approved"]
    y = [*truth[:40], *[blank] * 360]
    own = FairPromptClassifier(method="blend", model=FIT["model"], max_gap=0.2)
    own.fit(frame[["income", "region"]], y, sensitive_features=frame["sex"])
    assert own.result_["cross_validation"]["judged"] == 40
    assert (own.predict(frame[["income", "region"]]) == truth).mean() > 0.7


def test_a_task_file_asks_for_fit_and_its_champion_answers_as_predict(tmp_path, monkeypatch):
    task, rows = Task(tmp_path), lending(3000)
    task.values = {"source": "loans.csv", "workspace": "w", "defaults": "fit", "max_gap": 0.1} | FIT
    first = task.refresh(with_few_labels(rows, range(100)))
    assert (first["decision"], task.refresh()["decision"]) == ("promoted", "unchanged")
    second = task.refresh(with_few_labels(rows, range(300)))
    assert second["champion"]["rows"] == second["challenger"]["rows"]

    live = second if second["decision"] == "promoted" else first
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{task.workspace}/mlflow.db")
    new = frame_of(rows).drop(columns=["id", "race", "sex", "approved"])
    served = mlflow.pyfunc.load_model("models:/loans-model@champion").predict(new)
    assert list(served["answer"]) == list(fairjudge.load(live["out"]).predict(new)["answer"])
