"""A user's prompt in a run's files, and an earlier run as a rival."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import fairjudge
from tests.support import in_memory, scores
from tests.support.runs import own_predictions
from tests.support.scores import TASK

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
    assert yaml.safe_load(yaml.safe_dump(result)) == dict(result)
    assert pickle.loads(pickle.dumps(result)) == dict(result)


def test_a_written_task_file_keeps_the_wording(folder):
    options = TASK | {"prompt": folder / "mine.txt", "row_format": ROW, "workspace": folder / "w"}
    FRAME.to_csv(folder / "rows.csv", index=False)
    direct = fairjudge.inspect(folder / "rows.csv", **options, write_task=folder / "task.yaml")
    assert fairjudge.inspect(folder / "task.yaml")["prompt"] == direct["prompt"]


def test_theirs_against_ours_on_the_same_rows(run, folder, result):
    found = run(compare=[folder / "bare.txt", result["out"], "zero-shot"], seed=1)
    ours, theirs = own_predictions(found), own_predictions(result)
    paired = found["differences"][Path(result["out"]).name]
    assert paired["changed"] == (ours["prediction"] != theirs["prediction"]).sum()
    expected = found["metrics"]["accuracy"] - result["metrics"]["accuracy"]
    assert paired["metrics"]["accuracy"] == pytest.approx(expected)
    gains = (ours["prediction"] == ours["label"]) * 1 - (theirs["prediction"] == ours["label"])
    assert np.ptp(paired["intervals"]["accuracy"]) == pytest.approx(2 * 1.96 * gains.sem(), rel=0.2)
    alone = in_memory.run(FRAME, **TASK, prompt=folder / "bare.txt").result
    assert found["comparisons"]["bare.txt"]["metrics"] == alone["metrics"]
    assert "Against bare.txt, on" in found["verdict"]["reasons"][0]


def test_an_earlier_run_is_compared_only_on_rows_that_did_not_choose_it(run, result):
    grown = pd.concat([FRAME, scores.table(300, seed=1)]).assign(extra=1)  # All splits are new.
    found = run(grown, compare=result["out"])
    ours, theirs = own_predictions(found)["row_id"], own_predictions(result)["row_id"]
    [paired] = found["differences"].values()
    assert 0 < paired["rows"] == (ours.isin(theirs) | (ours >= len(FRAME))).sum() < len(ours)
