"""Against mocks, and against a real llama.cpp and a real Ollama where they are installed."""

import math
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tenacity

import fairjudge
from benchmarks.support import llama_cpp
from fairjudge import InputError, ModelError
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.servers import http
from fairjudge.connectors.models.servers.http import CallCount
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.settings.models import ModelSettings
from tests.support import loans, ollama, tiny
from tests.support.mock_server import Mock
from tests.support.server import serve

KEY = "sk-made-up-for-this-test"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(http, "_BACKOFF", tenacity.wait_none())
    monkeypatch.setenv("FAIRJUDGE_API_KEY", KEY)


@pytest.fixture
def scoring(tmp_path):
    @contextmanager
    def scoring(url, labels=("0", "1"), **settings):
        model = make_model(ModelSettings(model="m", **{"base_url": f"{url}/v1"} | settings))
        with stored_scorer(Workspace(tmp_path), model, labels) as score:
            yield score

    return scoring


@pytest.mark.parametrize(
    ("kind", "chat", "path", "fields"),
    [
        ("vllm", False, "/v1/completions", {"max_tokens": 1, "logprobs": 20}),
        (
            "vllm",
            True,
            "/v1/chat/completions",
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        ("ollama", False, "/api/generate", {"raw": True, "truncate": False, "top_logprobs": 20}),
        ("ollama", True, "/api/chat", {"think": False, "truncate": False}),
        ("openai", False, "/v1/chat/completions", {"max_completion_tokens": 1, "top_logprobs": 20}),
        (
            "sglang",
            True,
            "/v1/chat/completions",
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
    ],
)
def test_each_kind_is_recognised_and_asked_once(scoring, kind, chat, path, fields):
    server = "openai" if kind == "openai" else "auto"
    with serve(mock := Mock(kind)) as url, scoring(url, chat=chat, server=server) as score:
        assert score(["Income:"]).tolist() == [[-2.0, -0.5]]
    [(asked, request)] = mock.posts
    assert asked == path
    assert mock.keys == {f"Bearer {KEY}"}
    assert fields.items() <= request.items()
    assert not {"echo", "prompt_logprobs"} & request.keys()


def test_an_unknown_server_with_only_a_chat_route(scoring):
    mock = Mock("unheard-of", fault=lambda number: (404, {}, {}) if number == 1 else None)
    with serve(mock) as url, scoring(url) as score:
        assert score(["Income:"]).tolist() == [[-2.0, -0.5]]


def test_a_gateway_is_not_taken_for_openai_and_its_route_never_changes(scoring, capsys):
    mock = Mock("openai", fault=lambda number: (404, {}, {}) if number == 3 else None)
    with serve(mock) as url, scoring(url) as score:
        score(["A:"])
        with pytest.raises(InputError, match="404"):
            score(["B:"])
        assert {path for path, _ in mock.posts} == {"/v1/completions"}
        assert "completions route" in capsys.readouterr().err
        with scoring(url, route="chat") as other:
            other(["A:"])
    assert other.cost.prompts_scored == 1


def test_a_request_is_adapted_to_a_strict_server_once(scoring):
    def fault(number):
        request = mock.posts[number - 1][1]
        for is_wrong, message in [
            (request["top_logprobs"] > 5, "'top_logprobs': must be less than or equal to 5."),
            ("reasoning_effort" not in request, "'logprobs' is not supported with this model."),
            (request["max_completion_tokens"] < 16, "max_tokens or model output limit was reached"),
        ]:
            if is_wrong:
                return 400, {}, {"error": {"message": message}}
        return None

    with serve(mock := Mock(fault=fault)) as url, scoring(url, server="openai") as score:
        assert score(["A:", "B:", "C:"]).tolist() == [[-2.0, -0.5]] * 3
    assert len(mock.posts) == 3 + 3


@pytest.mark.parametrize(
    ("given", "used"), [("/v1beta/openai/", "/v1beta/openai"), ("/llm", "/llm/v1")]
)
def test_a_path_that_is_given_is_kept(scoring, given, used):
    with serve(mock := Mock()) as url, scoring(url, base_url=url + given, chat=True) as score:
        score(["A:"])
    assert mock.posts[0][0] == f"{used}/chat/completions"


def test_a_server_that_loses_leading_spaces():
    def top(prompt):
        return (
            {"0": -2.0, "1": -0.5}
            if prompt[-1] == " "
            else {"": -0.1, "0": -3, "no": -4, "yes": -5}
        )

    with serve(Mock(top=top)) as url:
        model = make_model(ModelSettings(model="m", base_url=url))
        assert model(["A:"], "01").tolist() == [[-2.0, -0.5, 0]]
        assert model.warnings == []
        model(["A:"], ["no", "yes"])
    assert "collide" in model.warnings[0]


def test_a_short_list_bounds_the_missing_label_by_what_is_left(scoring):
    with serve(Mock(top=lambda prompt: {"1": -0.00001})) as url, scoring(url, chat=True) as score:
        assert score(["A:"])[0, 0] == pytest.approx(math.log(0.00001), abs=0.01)


def test_labels_with_almost_no_probability_are_remarked(scoring):
    top = {"<think>": -1e-6, " 0": -19.0, " 1": -21.0}
    with serve(Mock(top=lambda prompt: top)) as url, scoring(url) as score:
        score(["A:"])
    assert "almost no probability" in score.warnings("search")[0]


@pytest.mark.parametrize("name", ["smol", "Library/SMOL:latest"])
def test_new_weights_in_ollama_are_a_new_model(name):
    keys = set()
    with serve(mock := Mock("ollama")) as url:
        for weights in "ab":
            mock.pages["/api/tags"] = {"models": [{"name": "smol:latest", "digest": weights}]}
            keys.add(make_model(ModelSettings(model=name, base_url=url)).key)
    assert len(keys) == 2


def test_ctrl_c_does_not_wait_for_a_stalled_call(scoring, monkeypatch):
    monkeypatch.setattr("fairjudge.connectors.models.servers.model._GRACE_SECONDS", 0.01)
    released, main = threading.Event(), threading.get_ident()

    def stall(number):
        signal.pthread_kill(main, signal.SIGINT)
        released.wait(120)
        answered.append(number)

    answered, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    with serve(Mock(fault=stall)) as url:
        with pytest.raises(KeyboardInterrupt), scoring(url) as score:
            score(["A:"])
        assert not answered
        released.set()
    signal.signal(signal.SIGINT, before)


def test_processes_that_share_a_count_share_one_cap(tmp_path):
    def model(calls):
        return make_model(ModelSettings(model="m", base_url=url, max_calls=3), calls=calls)

    def count_of_a_worker():
        calls = CallCount()
        calls.folder = tmp_path / "calls"
        return calls

    with serve(mock := Mock()) as url:
        first = CallCount()
        model(first)(["A:"], "01")
        first.share_through(tmp_path / "calls")
        model(count_of_a_worker())(["B:", "C:"], "01")
        with pytest.raises(ModelError, match="cap of 3"):
            model(count_of_a_worker())(["D:"], "01")
    assert len(mock.posts) == 3


@pytest.mark.parametrize("server_context", [4096, 32768])
def test_ollama_is_asked_for_a_long_context_and_its_own_longer_one_counts(scoring, server_context):
    def fault(number):
        request = mock.posts[number - 1][1]
        if len(request["prompt"]) > request["options"].get("num_ctx", server_context):
            return 400, {}, {"error": "the input length exceeds the context length"}
        return None

    with serve(mock := Mock("ollama", fault=fault)) as url, scoring(url) as score:
        assert score(["a" * 8000]).tolist() == [[-2.0, -0.5]]
        long = [letter * 20_000 for letter in "abcd"]
        if server_context > 20_000:
            assert score(long).tolist() == [[-2.0, -0.5]] * 4
        else:
            with pytest.raises(InputError, match="give the server a longer context"):
                score(long)


def test_a_shared_space_token_never_decides(scoring):
    def top(prompt):
        return {"0": -2.0, "1": -0.5} if prompt.endswith(" ") else {" ": -0.1, "0": -3.0, "1": -9.0}

    with serve(mock := Mock(top=top)) as url, scoring(url) as score:
        assert score(["A:", "B:", "C:"]).tolist() == [[-2.0, -0.5]] * 3
    assert len(mock.posts) == 4


@pytest.mark.parametrize(
    ("labels", "tree", "expected"),
    [
        (
            ["high risk", "high value"],
            {"": {" high": -1}, " high": {" risk": -3, " value": -2}},
            [-4, -3],
        ),
        (["1", "10"], {"": {" 1": -1}, " 1": {"\n": -3, "0": -1}, " 10": {"\n": -1}}, [-4, -3]),
    ],
)
def test_whole_labels_are_told_apart(scoring, labels, tree, expected):
    with serve(Mock(top=lambda p: tree[p[2:]])) as url, scoring(url, labels) as score:
        assert score(["A:"]).tolist() == [expected]


def test_chat_labels_that_begin_alike_are_refused_before_any_call():
    with serve(mock := Mock("openai")) as url:
        model = make_model(ModelSettings(model="m", base_url=url, server="openai"))
        with pytest.raises(InputError, match="begin alike"):
            model.check(["high risk", "high value"])
    assert not mock.posts


@pytest.mark.parametrize("chat", [False, True])
def test_a_missing_label_is_bounded_and_counted(scoring, chat):
    top = {" the": -0.5, " 1": -3.0, " 0": -9999.0}
    with serve(Mock(top=lambda prompt: top)) as url:
        for _ in range(2):
            with scoring(url, chat=chat) as score:
                [[no, yes]] = score(["A:"])
            assert -3.01 < no < yes == -3
            assert "For 1 of the 1 prompts" in score.warnings("search")[0]


@pytest.mark.parametrize(
    ("mock", "error", "message"),
    [
        (Mock(top=lambda prompt: {" the": -1.0}), ModelError, "no prediction to make"),
        (Mock("openai", lambda prompt: {"Sure": -1.0}), ModelError, "no prediction to make"),
        (
            Mock(fault=lambda n: (200, {}, {"choices": [{"logprobs": None}]})),
            InputError,
            "no log-prob.*--scoring text",
        ),
        (
            Mock(fault=lambda n: (400, {}, {"error": {"message": "context size"}})),
            InputError,
            "Lower -k",
        ),
        (Mock(fault=lambda n: (401, {}, {"error": f"bad {KEY}"})), InputError, "FAIRJUDGE_API_KEY"),
        (Mock(fault=lambda n: (402, {}, {"error": "pay"})), ModelError, "out of credit"),
        (Mock(fault=lambda n: (403, {}, {"error": "input was flagged"})), InputError, "moderation"),
        (
            Mock(fault=lambda n: (200, {}, {"error": {"code": 400, "message": "no such voice"}})),
            InputError,
            "no such voice",
        ),
        (
            Mock("ollama", fault=lambda n: (200, {}, {"response": "", "done_reason": "stop"})),
            ModelError,
            "ends its text",
        ),
        (Mock(fault=lambda n: (404, {}, {"error": "no such model"})), InputError, "Check --model"),
        (
            Mock(fault=lambda n: (500, {}, {"error": f"crash on {KEY}"})),
            ModelError,
            "keeps failing",
        ),
    ],
)
def test_unusable_replies(scoring, mock, error, message):
    with serve(mock) as url, pytest.raises(error, match=message) as caught, scoring(url) as score:
        score(["A:"])
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "86400"}, 120),
        ({"retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks(scoring, monkeypatch, headers, seconds):
    waits = []
    monkeypatch.setattr(tenacity, "sleep_using_event", lambda event: waits.append)
    faults = {1: (429, headers, {}), 2: (200, {}, {"error": {"code": 502}})}
    with serve(Mock(fault=faults.get)) as url, scoring(url) as score:
        assert score(["A:"]).tolist() == [[-2.0, -0.5]]
    assert waits == [seconds, 0]


@pytest.mark.parametrize("stop", ["quota", "cap"])
def test_after_a_stop_no_finished_call_is_repeated(scoring, stop):
    prompts = [f"Row {number}:" for number in range(50)]
    broke = (429, {}, {"error": {"code": "insufficient_quota"}})
    mock = Mock(fault=lambda number: broke if number > 20 and stop == "quota" else None)
    with serve(mock) as url:
        cap = 20 if stop == "cap" else None
        with pytest.raises(ModelError, match=stop), scoring(url, max_calls=cap) as score:
            score(prompts)
        assert len(mock.posts) <= (cap or 28)
        mock.posts, mock.fault = [], lambda number: None
        with scoring(url) as score:
            score(prompts)
    assert len(mock.posts) == 30


def test_calls_are_bounded_and_ordered_for_the_prefix_cache(scoring):
    prompts = tiny.prompts([0], range(10, 22)) + tiny.prompts([1], range(10, 22))
    with serve(mock := Mock()) as url, scoring(url, concurrency=3) as score:
        score(prompts[::2] + prompts[1::2])
    assert 1 < mock.busiest <= 3
    stems = [request["prompt"].rsplit("\n", 1)[0] for _, request in mock.posts]
    assert stems[:9] == [min(stems)] * 9


def test_control_tokens_do_not_reach_a_server_whole(scoring):
    with serve(mock := Mock()) as url, scoring(url) as score:
        score(["a <|endoftext|> b </s>:"])
    assert mock.posts[0][1]["prompt"] == "a <\u200b|endoftext|> b <\u200b/s>:"


def test_openais_key_goes_to_nobody_else(scoring, monkeypatch):
    monkeypatch.delenv("FAIRJUDGE_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serve(mock := Mock()) as url, scoring(url) as score:
        score(["a"])
    assert mock.keys == {None}
    assert (
        http.key_for("https://api.openai.com") == http.key_for("https://eu.api.openai.com") == KEY
    )
    for root in (
        "https://api.openai.com.example",
        "https://myapi.openai.com",
        "http://api.openai.com",
    ):
        assert http.key_for(root) == ""


def test_a_key_in_the_address_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="no password or key") as caught:
        fairjudge.inspect("adult", base_url=f"http://me:{KEY}@127.0.0.1/v1")
    assert KEY not in str(caught.value)


@pytest.mark.slow
def test_a_whole_run_on_a_server_equals_the_same_model_in_python(tmp_path, capsys):
    def top(prompt):
        return dict(zip([" 0", " 1"], loans.model([prompt], "01")[0].tolist(), strict=True))

    source = loans.write_csv(tmp_path / "loans.csv", loans.table())
    options = loans.TASK | loans.SMALL | {"workspace": tmp_path / "workspace", "compare": "none"}
    direct = fairjudge.run(source, **options)
    with serve(mock := Mock(top=top)) as url:
        served = fairjudge.run(source, **options | {"model": "m", "base_url": url})
        assert served["cost"]["tokens_computed"] == 10 * len(mock.posts)
        predicted = fairjudge.load(served["out"]).predict(source)
    assert served["demonstrations"] == direct["demonstrations"]
    assert served["metrics"] == direct["metrics"]
    assert predicted.equals(fairjudge.load(direct["out"]).predict(source))
    files = [path for path in Path(tmp_path).rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    assert KEY not in capsys.readouterr().err


@pytest.mark.skipif(bool(llama_cpp.why_unavailable()), reason=str(llama_cpp.why_unavailable()))
@pytest.mark.slow
def test_a_real_llama_cpp_server_agrees_with_the_local_engine(scoring, monkeypatch):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    monkeypatch.delenv("FAIRJUDGE_API_KEY")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    local = make_model(ModelSettings(model=name, device="cpu"))
    weights = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    prompts = tiny.prompts([0, 1], range(10, 18))
    with llama_cpp.serving(weights, AutoTokenizer.from_pretrained(name), threads=1) as (url, _):
        with scoring(url) as score:
            error = np.abs(np.diff(score(prompts)) - np.diff(local(prompts, ["0", "1"]))).max()
            assert score.cost.tokens_computed < 1.2 * local.tokens_computed
        print(f"largest difference in margin: {error:.4f}")
        assert error < 0.02
        question = ["Answer yes or no. Is the sky blue?"]
        with scoring(url, ["no", "yes"], chat=True) as score:
            assert np.isfinite(score(question)).all()
        with pytest.raises(InputError, match="longer context"), scoring(url) as score:
            score(["word " * 3000])


@pytest.mark.skipif(not ollama.is_installed(), reason="ollama is not on PATH (conda-forge has it)")
@pytest.mark.slow
def test_a_real_ollama_agrees_with_the_local_engine(scoring, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M"
    local = make_model(ModelSettings(model=name, device="cpu"))
    prompts = tiny.prompts([0, 1], range(10, 16))
    expected = local(prompts, ["0", "1"])
    with ollama.serving(name, "m", tmp_path) as url:
        with scoring(url) as score:
            error = np.abs(np.diff(score(prompts)) - np.diff(expected)).max()
        print(f"largest difference in margin: {error:.4f}")
        assert error < 0.05
        with scoring(url, ["4", "5"], scoring="text") as score:
            assert score(["one: 1\ntwo: 2\nthree: 3\nfour:"]).tolist() == [[0, -np.inf]]
