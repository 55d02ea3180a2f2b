"""The fast matrix products, the precisions and the threads, against transformers' plain pass."""

import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from numpy.testing import assert_allclose

from fairjudge import InputError
from fairjudge.engine import checkpoint, devices, linear, threads
from fairjudge.engine.concepts import ConceptTokens
from fairjudge.engine.engine import Engine
from fairjudge.engine.fast_layers import can_use_fast_layers
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import (
    DEVICES,
    FAMILIES,
    make_model,
    make_tokenizer,
    normalised,
    plain_scores,
    prompts,
    saved,
)

LABELS = ["0", "1"]
TEXTS = prompts([0, 1], range(10, 16)) + prompts([0, 2], range(10, 16))


def cpu_has(dtype):
    return pytest.mark.skipif(not devices._cpu_multiplies_in(dtype), reason=f"no {dtype} here")


@pytest.fixture
def one_dnn(monkeypatch):
    """oneDNN's layers, even on a processor where the plain ones are faster."""
    if not linear.multiplies_rightly(linear.OneDnnLinear, "float32"):
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(
        "fairjudge.engine.fast_layers.fastest_layer", lambda *_: linear.OneDnnLinear
    )


def kinds(engine):
    return {type(module).__name__ for module in engine.model.modules()}


@pytest.mark.parametrize("family", [*FAMILIES, "bloom"])
def test_packed_weights_score_as_a_plain_pass(tmp_path, one_dnn, family):
    model = make_model(family)
    engine = saved(model, tmp_path).load("cpu", "float32")
    assert "OneDnnLinear" in kinds(engine)
    assert not {"Linear", "Conv1D"} & kinds(engine)
    expected = plain_scores(model, make_tokenizer("digits"), TEXTS)
    assert_allclose(normalised(engine(TEXTS, LABELS)), expected, atol=1e-4)


@pytest.mark.parametrize("fault", ["missing", "wrong", "slow"])
def test_the_plain_product_is_used_where_one_dnn_is_no_good(monkeypatch, fault):
    right = linear.OneDnnLinear.forward

    def forward(self, inputs):
        if fault == "missing":
            raise AttributeError("no such operator")
        if fault == "slow":
            time.sleep(0.1)
        return right(self, inputs) * (1.01 if fault == "wrong" else 1)

    monkeypatch.setattr(linear.OneDnnLinear, "forward", forward)
    assert linear.fastest_layer.__wrapped__("cpu", "float32") is linear.PlainLinear


def test_a_model_that_the_fast_layers_break_is_loaded_without_them(tmp_path, monkeypatch):
    def spoil(model, *_):
        model.model.norm.weight.data *= 2

    monkeypatch.setattr(checkpoint, "use_fast_layers", spoil)
    model = make_model("llama")
    scores = saved(model, tmp_path).load("cpu", "float32")(TEXTS, LABELS)
    expected = plain_scores(model, make_tokenizer("digits"), TEXTS)
    assert_allclose(normalised(scores), expected, atol=1e-4)


def test_experts_keep_their_own_products():
    assert not can_use_fast_layers(make_model("mixtral"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bits_stay_close_to_float32(tmp_path, device, family, dtype):
    model = make_model(family, initializer_range=0.1).to(getattr(torch, dtype))
    engine = saved(model, tmp_path).load(device, dtype)
    assert engine.fallback_reason is None
    assert "Linear" not in kinds(engine)
    expected = plain_scores(
        saved(model, tmp_path)._weights("cpu", "float32"), make_tokenizer("digits"), TEXTS
    )
    assert_allclose(normalised(engine(TEXTS, LABELS)), expected, atol=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_float32_between_the_products_cuts_bfloat16s_error(tmp_path, device):
    model = make_model("llama", initializer_range=0.1, num_hidden_layers=12)
    checkpoint = saved(model.to(torch.bfloat16), tmp_path)
    texts = prompts([0], range(10, 70))
    expected = checkpoint.load("cpu", "float32")(texts, LABELS)
    throughout = Engine(checkpoint._weights(device, "bfloat16"), checkpoint.encoder)
    before, after = (
        np.abs(engine(texts, LABELS) - expected).mean()
        for engine in (throughout, checkpoint.load(device, "bfloat16"))
    )
    assert after < 0.9 * before


@cpu_has("int8")
def test_int8_survives_an_input_far_larger_than_the_rest():
    generator = torch.Generator().manual_seed(0)
    weight, inputs = torch.randn(2, 48, 384, generator=generator).bfloat16().float()
    inputs[:, 7], weight[:, 7] = 200, 0
    found = linear.Int8Linear(weight, None)(inputs[None])[0]
    step = 200 / 127
    unrotated = ((inputs / step).round() * step) @ weight.T
    expected = inputs @ weight.T
    assert (found - expected).norm() < 0.4 * (unrotated - expected).norm()


@cpu_has("int8")
@pytest.mark.parametrize("width", [576, 1536, 2048])
def test_int8_agrees_with_float32_also_on_an_input_that_was_changed_in_place(width):
    weight, inputs = torch.randn(2, 64, width, generator=torch.Generator().manual_seed(0))
    layer = linear.Int8Linear(weight, None)
    for _ in range(2):
        expected = inputs @ weight.T
        assert (layer(inputs) - expected).norm() < 0.017 * expected.norm()
        inputs *= -2


@cpu_has("int8")
def test_int8_ranks_rows_as_float32_does(tmp_path):
    checkpoint, texts = saved(make_model("llama"), tmp_path), prompts([0], range(10, 70))
    exact, rough = (checkpoint.load("cpu", dtype) for dtype in ("float32", "int8"))
    assert "Int8Linear" in kinds(rough)
    margins = [np.diff(engine(texts, LABELS))[:, 0] for engine in (exact, rough)]
    assert np.corrcoef(*margins)[0, 1] > 0.98


@cpu_has("int8")
@pytest.mark.parametrize(
    ("has_bfloat16", "around"), [(True, torch.bfloat16), (False, torch.float32)]
)
def test_int8_uses_bfloat16_only_where_it_is_not_emulated(
    tmp_path, monkeypatch, has_bfloat16, around
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    checkpoint = saved(make_model("llama"), tmp_path)
    exact, rough = (checkpoint.load("cpu", dtype) for dtype in ("float32", "int8"))
    gate = rough.model.model.layers[0].mlp.gate_proj
    assert linear.narrowest_float() == gate(torch.ones(1, 32)).dtype == around
    margins = [np.diff(engine(TEXTS, LABELS))[:, 0] for engine in (exact, rough)]
    assert np.corrcoef(*margins)[0, 1] > 0.95


def test_concept_tokens_train_alike_through_packed_weights(tmp_path, one_dnn):
    plain = make_model("llama")
    packed = saved(plain, tmp_path).load("cpu", "float32").model
    encoder, batch = PromptEncoder(make_tokenizer("digits")), [(TEXTS[0], 1), (TEXTS[1], 0)]
    losses = [
        ConceptTokens(model, encoder, LABELS, 3, 0).train(
            lambda _: batch, steps=4, learning_rate=0.1
        )
        for model in (plain, packed)
    ]
    assert losses[0][-1] < losses[0][0]
    assert_allclose(*losses, atol=1e-3)


@pytest.mark.parametrize(
    ("instructions", "wanted", "expected"),
    [
        ({"avx512_bf16": True}, "auto", "float32"),
        ({"avx512_bf16": True}, "fastest", "bfloat16"),
        ({"avx512_f": True, "avx512_bf16": False}, "fastest", "float32"),
        ({}, "bfloat16", "bfloat16"),
    ],
)
def test_fastest_follows_the_processors_instructions(monkeypatch, instructions, wanted, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    monkeypatch.setattr(devices, "multiplies_rightly", lambda *_: True)
    assert devices.pick_dtype("cpu", wanted) == expected


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_int8_is_refused_where_it_would_be_slow_or_wrong(monkeypatch, device):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx": True})
    with pytest.raises(InputError, match="AVX2"):
        devices.pick_dtype(device, "int8")


@pytest.mark.parametrize(
    ("others", "own", "free"), [(0, 4, 4), (0.1, 3.9, 4), (0.7, 3.3, 3), (2, 1, 2), (4, 0, 1)]
)
def test_free_cores_are_those_that_other_processes_leave(monkeypatch, others, own, free):
    now = [0]
    clocks = SimpleNamespace(monotonic=lambda: now[0], process_time=lambda: own * now[0])
    monkeypatch.setattr(threads, "time", clocks)
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(cpu_affinity=lambda: range(4)))
    monkeypatch.setattr(
        psutil,
        "cpu_times",
        lambda percpu: [SimpleNamespace(user=(others + own) / 4 * now[0], system=0)] * 8,
    )
    cores = threads.FreeCores()
    now[0] = 1
    assert cores.count() == free


def test_a_busy_process_costs_a_core():
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile 1: 0"], stdout=-1
    ) as busy:
        try:
            busy.stdout.readline()
            cores = threads.FreeCores()
            time.sleep(1)
            assert cores.count() <= max(1, psutil.cpu_count() - 1)
        finally:
            busy.kill()


def test_threads_follow_the_free_cores_within_a_pass_and_are_put_back(tmp_path):
    model, before = make_model("llama"), torch.get_num_threads()
    engine, seen = saved(model, tmp_path).load("cpu", "float32"), []
    engine(TEXTS[:1], LABELS)  # The first call also makes a plain pass, as a check.
    engine._cores = SimpleNamespace(count=lambda: 8 if len(seen) % 2 else 1)
    for layer in engine.model.model.layers:
        layer.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        scores = engine(TEXTS[:1], LABELS)
        assert seen == [1, 2, 1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    expected = plain_scores(model, make_tokenizer("digits"), TEXTS[:1])
    assert_allclose(normalised(scores), expected, atol=1e-4)
