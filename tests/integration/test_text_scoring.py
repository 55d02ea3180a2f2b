"""`--scoring text`."""

import json

import numpy as np
import pytest

import fairjudge
from fairjudge import InputError
from fairjudge.connectors.models.written_labels import scores_from_text
from tests.support import loans, saved, scores
from tests.support.runs import own_predictions
from tests.support.server import serve

TASK = scores.TASK | {"scoring": "text", "label_words": "no,yes", "model": "m"}


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        (" Yes.", "yes"),
        ("**no**, because", "no"),
        ("Prediction: 1 (yes)\nmore", "1"),
        ("<think>no</think>\n10", "10"),
        ("no, one might think. But the merit decides.\n**Final answer:** yes", "yes"),
        ("no, at first sight. Let me check.\n</think>\n\nyes", "yes"),
        ("[THINK]First guess: no.[/THINK]yes", "yes"),
        ("<|channel|>analysis<|message|>no<|end|><|channel|>final<|message|>yes", "yes"),
        ('{"error": null, "answer": "yes"}', "yes"),
        ('```json\n{"reason": "no, wait", "label": 10}\n```', "10"),
        ('{"repaid": false}', "no"),
        ("yes\nRecord: age 30. Prediction: no", "yes"),
        ("Yes, with no doubt.\nThe answer is yes.", "yes"),
        ("yes\n\nText: a fine film\nLabel: no", "yes"),
        ("Label: yes\n\nText: a fine film\nLabel: no", "yes"),
        ("First guess: yes.\n\n**Verdict: yes**", "yes"),
        *(
            (reply, None)
            for reply in (
                *("", "No idea", "yes/no", "1.5", "nobody", "1, 10", "<think>yes"),
                '{"first_guess": "no", "answer": null}',
                '{"first_guess": "no", "ans',
                '{"a": "no", "b": "yes"}',
                "No, one might think. But the answer is yes.",
                "No, one might think.\nThe merit is high.\nYes",
                "No\nWait, the merit is high. So yes.",
                "no, at first.\nFinal answer: unsure",
                "First guess: no.\n\n**Verdict: yes**",
                "Draft: no\nReasoning: the merit is high.\nThe answer is yes.",
                "Hunch: no\nThe merit is high.\nYes",
                "No.\n\n## Decision: yes",
            )
        ),
    ],
)
def test_a_label_is_read_and_never_invented(reply, label):
    labels = ["no", "yes", "1", "10"]
    assert np.isfinite(scores_from_text(reply, labels)).tolist() == [one == label for one in labels]


def chat_only(path, body, headers):
    if path != "/v1/chat/completions":
        return 404, {}, b""
    request = json.loads(body)
    assert (request["temperature"], "logprobs" in request) == (0, False)
    said = scores.reply(request["messages"][-1]["content"])
    return 200, {}, json.dumps({"choices": [{"message": {"content": said}}]}).encode()


def test_a_reply_that_is_no_label_gives_no_answer_and_none_has_a_probability(tmp_path):
    def model(prompts, labels):
        return ["No idea" if "café" in prompt else "**Yes**, since" for prompt in prompts]

    rows = saved.rows(12)
    classifier = fairjudge.load(saved.with_prompt(tmp_path, scoring="text"), model=model)
    answers = classifier.predict(rows)
    is_unanswered = ["café" in row["note"] for row in rows]
    assert answers["answer"].isna().tolist() == is_unanswered
    assert set(answers["answer_note"][is_unanswered]) == {"the model's reply was no label"}
    assert answers["probability"].isna().all()
    with pytest.raises(InputError, match="no probabilities"):
        classifier.predict_proba(rows)


@pytest.mark.slow
def test_judge_runs_on_votes_alone_and_other_replies_count_as_wrong(tmp_path):
    search = {
        "method": "judge",
        "jury_size": 5,
        "candidates": 12,
        "embedder": loans.SMALL["embedder"],
    }
    options = TASK | search | {"workspace": tmp_path, "compare": "random", "max_gap": 0.5}
    frame = scores.table(400)
    with serve(chat_only) as url:
        found = fairjudge.run(frame, base_url=url, **options)
        every = fairjudge.run(frame, base_url=url, search="exhaustive", **options)
        own = own_predictions(found)
        classifier = fairjudge.load(found["out"])
        again = classifier.predict(frame.iloc[own["row_id"]])
    assert found["demonstrations"] == every["demonstrations"]
    assert 0 < own["prediction"].isna().sum() == again["answer"].isna().sum()
    assert own["probability"].isna().all()
    assert found["metrics"]["accuracy"] == (own["prediction"] == own["label"]).mean()
    rates = (own["prediction"] == 1).groupby(own["group"]).mean()
    assert found["metrics"]["dp_gap"] == pytest.approx(np.ptp(rates))
    assert found["metrics"]["auc"] is None
    assert any("the answer was no label" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    "needs", [{"method": "judge-plus"}, {"calibrate": True}, {"compare": "random-threshold"}]
)
def test_what_needs_a_threshold_says_so(tmp_path, needs):
    with pytest.raises(InputError, match="needs a threshold"):
        fairjudge.inspect(
            scores.table(), **TASK | needs, base_url="http://127.0.0.1:1", workspace=tmp_path
        )
