"""Hosted models, as mocks on loopback that behave as each service documents."""

import json
import math

import numpy as np
import pytest

import fairjudge
from fairjudge import InputError, ModelError
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.servers import dialects, http
from fairjudge.settings.models import ModelSettings
from tests.support import loans, saved
from tests.support.server import serve

LABELS = ["no", "yes"]
YES, NONE = [-np.inf, 0, 0], [-np.inf, -np.inf, 0]


class Hosted:
    """Has only a chat route. `answer(request)` gives a choice, or the error of a status 400."""

    def __init__(self, answer, probe_status=404):
        self.answer, self.probe_status, self.posts = answer, probe_status, []

    def __call__(self, path, body, headers):
        if "/chat/completions" not in path:
            return 404 if body else self.probe_status, {}, b"{}"
        self.posts.append((path, request := json.loads(body), headers))
        found = self.answer(request)
        reply = found if "error" in found else {"choices": [found]}
        return 400 if "error" in found else 200, {}, json.dumps(reply).encode()


def says(content, finish="stop"):
    return {"message": {"content": content}, "finish_reason": finish}


def lists(chances):
    listed = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
    return {"logprobs": {"content": [{"top_logprobs": listed}]}}


def refuses(message, code=None):
    return {"error": {"message": message, "code": code}}


def ask(server, prompts=("A:",), labels=LABELS, path="/v1", scoring="text", **settings):
    with serve(server) as url:
        model = make_model(
            ModelSettings(model="m", base_url=url + path, scoring=scoring, **settings)
        )
        return model(list(prompts), labels).tolist(), " ".join(model.warnings)


def test_a_reply_is_held_to_the_labels_where_the_server_can():
    def answer(request):
        if "response_format" not in request:
            return says("Hard to say.")
        schema = request["response_format"]["json_schema"]["schema"]
        return says(json.dumps({"answer": schema["properties"]["answer"]["enum"][-1]}))

    assert ask(Hosted(answer))[0] == [YES]
    assert ask(Hosted(answer), route="chat")[0] == [NONE]
    with pytest.raises(InputError, match="Add --scoring text"):
        ask(Hosted(answer), route="structured", scoring="logprobs")


@pytest.mark.parametrize(
    "fields", [["temperature"], ["response_format"], ["reasoning_effort", "temperature"]]
)
def test_a_refused_field_is_dropped_once(fields):
    def answer(request):
        sent = [field for field in fields if field in request]
        return refuses(f"Unsupported value: '{sent[0]}'") if sent else says("yes")

    found, warnings = ask(server := Hosted(answer), ["A:", "B:", "C:"])
    assert found == [YES] * 3
    assert ("temperature" in warnings) == ("temperature" in fields)
    assert sum("error" not in answer(request) for _, request, _ in server.posts[-3:]) == 3
    assert len(server.posts) <= 3 + 1 + len(fields)


def test_a_refusal_advises_no_flag_that_was_given():
    with pytest.raises(InputError, match="no such voice") as caught:
        ask(Hosted(lambda request: refuses("no such voice")))
    assert "--scoring" not in str(caught.value)


@pytest.mark.parametrize("start", ["", "no, one might think"])
def test_a_model_gets_room_to_think(start):
    def answer(request):
        return says("yes") if request["max_tokens"] >= 200 else says(start, "length")

    found, warnings = ask(server := Hosted(answer), ["A:", "B:"])
    assert found == [YES] * 2
    assert len(server.posts) == 3
    assert "writes before" in warnings
    found, warnings = ask(Hosted(lambda request: says(start, "length")))
    assert found == [NONE]
    assert "cut at 4,096 tokens" in warnings


def test_a_thought_in_a_part_of_its_own_is_passed_over():
    parts = [{"type": "thinking", "thinking": "no"}, {"type": "text", "text": "yes"}]
    assert ask(Hosted(lambda request: says(parts)))[0] == [YES]


def test_a_refused_list_of_models_is_no_refused_key():
    assert ask(Hosted(lambda request: says("yes"), probe_status=401))[0] == [YES]


def test_a_word_is_no_vote_for_a_label_that_it_begins():
    def scores(chances):
        server = Hosted(lambda request: lists(chances))
        return ask(server, labels=["ineligible", "eligible"], scoring="logprobs")[0][0][:2]

    assert np.exp(scores({"I": 0.1, "eligible": 0.6, "in": 0.05})) == pytest.approx([0.05, 0.6])
    with pytest.raises(ModelError, match='begin its reply with "I"'):
        scores({"I": 0.7, "eligible": 0.25, "ineligible": 0.05})


def test_openrouter_must_choose_a_provider_with_log_probabilities(monkeypatch):
    monkeypatch.setattr(dialects, "_OPENROUTER_HOST", "127.0.0.1")
    ask(server := Hosted(lambda request: lists({"yes": 0.9})), scoring="logprobs")
    assert server.posts[-1][1]["provider"] == {"require_parameters": True}


@pytest.mark.parametrize("ending", ["", "/chat/completions"])
def test_azures_address_is_kept(monkeypatch, ending):
    monkeypatch.setattr(dialects, "_OPENAI_HOSTS", ".127.0.0.1")
    monkeypatch.setattr(http, "AZURE_HOSTS", ".127.0.0.1")
    monkeypatch.setenv("FAIRJUDGE_API_KEY", "made-up")
    form = "/openai/deployments/mine{}?api-version=2024-10-21"
    ask(server := Hosted(lambda request: says("yes")), path=form.format(ending))
    [(path, _, headers)] = server.posts
    assert path == form.format("/chat/completions")
    assert headers["api-key"] == "made-up"
    with pytest.raises(InputError, match="no password or key"):
        fairjudge.inspect("adult", base_url="http://127.0.0.1/v1?api-version=1&key=made-up")


@pytest.mark.parametrize(
    "filtered",
    [refuses("The prompt was filtered.", "content_filter"), says(None, "content_filter")],
)
def test_a_filtered_row_has_no_answer_and_the_others_have(tmp_path, capsys, filtered):
    def answer(request):
        return filtered if "café" in request["messages"][-1]["content"] else lists({"yes": 0.9})

    rows = saved.rows(12)
    with serve(Hosted(answer)) as url:
        folder = saved.with_prompt(tmp_path, model="m", base_url=url, route="chat")
        answers = fairjudge.load(folder).predict(rows)
    assert answers["answer"].isna().tolist() == ["café" in row["note"] for row in rows]
    assert "content filter" in capsys.readouterr().err


@pytest.mark.slow
def test_a_search_with_a_threshold_goes_on_past_filtered_rows(tmp_path):
    def answer(request):
        prompt = request["messages"][-1]["content"]
        if "north, note: missing" in prompt.splitlines()[-1]:
            return says(None, "content_filter")
        scores = loans.model([prompt], "01")[0] if "Record" in prompt else [-1, -1]
        return lists(dict(zip("01", np.exp(scores), strict=True)))

    source = loans.write_csv(tmp_path / "loans.csv", loans.table(300))
    options = loans.TASK | {"model": "m", "method": "judge-plus", "k": 2, "compare": "none"}
    options |= {"budget": 300, "flip_rows": 0, "workspace": tmp_path}
    with serve(Hosted(answer)) as url:
        found = fairjudge.run(source, base_url=url, **options)
    warnings = " ".join(found["warnings"])
    assert "content filter" in warnings
    assert "the answer was no label" in warnings
    assert found["metrics"]["balanced_accuracy"] > 0.6
