"""Models that once scored wrongly without a word, and what is said of the device."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

from fairjudge import InputError
from fairjudge.engine import devices
from fairjudge.engine.checkpoint import Checkpoint
from fairjudge.engine.engine import Engine
from fairjudge.engine.runners import PlainRunner
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import (
    DEVICES,
    make_model,
    make_tokenizer,
    normalised,
    plain_scores,
    prompts,
    saved,
)

LABELS = ["0", "1"]


def longrope_model(switch):
    rope = {"rope_type": "longrope", "rope_theta": 10_000.0}
    rope |= {"short_factor": [1.0] * 4, "long_factor": [2.0, 4.0, 8.0, 16.0]}
    return make_model("phi3", rope_parameters=rope, original_max_position_embeddings=switch)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("packed", [True, False])
def test_a_prompt_past_longropes_switch_moves_no_other(device, packed):
    tokenizer, short = make_tokenizer("digits"), prompts([0], [10, 11])
    long = [text + " and so on" * 40 + " Income:" for text in short]
    model = longrope_model(len(tokenizer(short[0])["input_ids"]) + 50)
    expected = plain_scores(model, tokenizer, short + long)
    engine = Engine(model.to(device), PromptEncoder(tokenizer), pass_tokens=4096)
    assert engine.fallback_reason is None
    if not packed:
        engine._runner = PlainRunner(model)
    assert_allclose(normalised(engine(short + long, LABELS)), expected, atol=1e-3)
    assert_allclose(normalised(engine(short, LABELS)), expected[:2], atol=1e-3)


def model_with_sinks(**overrides):
    model = make_model(
        "gpt_oss", num_local_experts=2, num_experts_per_tok=2, sliding_window=40, **overrides
    )
    for layer in model.model.layers:
        layer.self_attn.sinks.data = torch.tensor([6.0, 2.0, 5.0, -1.0])
    return model


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_attention_sinks_count(tmp_path, device, dtype, tolerance):
    model, texts = model_with_sinks(initializer_range=0.1), prompts([0, 1], range(10, 16))
    engine = saved(model, tmp_path).load(device, dtype)
    assert engine.fallback_reason is None
    expected = plain_scores(model, make_tokenizer("digits"), texts)
    assert_allclose(normalised(engine(texts, LABELS)), expected, atol=tolerance)
    for layer in model.model.layers:
        layer.self_attn.sinks.data.fill_(-100)
    assert np.abs(plain_scores(model, make_tokenizer("digits"), texts) - expected).max() > 0.1


def test_attention_given_an_unknown_tensor_falls_back_in_any_precision():
    model = make_model("llama").to(torch.bfloat16)
    model.model.layers[0].self_attn.register_forward_pre_hook(
        lambda _, given, named: (given, named | {"bias": torch.ones(1)}), with_kwargs=True
    )
    assert "takes bias" in Engine(model, PromptEncoder(make_tokenizer("digits"))).fallback_reason


def test_only_those_models_lose_their_stored_scores(tmp_path):
    models = {"llama": make_model("llama"), "rope": longrope_model(64), "sinks": model_with_sinks()}
    found = [saved(model, tmp_path / name).was_scored_wrongly for name, model in models.items()]
    assert found == [False, True, True]


def test_a_checkpoint_saved_without_its_head_is_refused_before_loading(tmp_path):
    with pytest.raises(InputError, match=r"no weights for lm_head.*LlamaModel"):
        _ = saved(make_model("llama").model, tmp_path).config


def test_a_tied_head_need_not_be_saved(tmp_path):
    model, texts = make_model("gpt2"), prompts([0], [1])
    scores = saved(model.transformer, tmp_path).load("cpu", "float32")(texts, LABELS)
    expected = plain_scores(model, make_tokenizer("digits"), texts)
    assert_allclose(normalised(scores), expected, atol=1e-4)


@pytest.mark.parametrize("lost", ["lm_head.weight", "model.layers.1.mlp.up_proj.weight"])
def test_a_checkpoint_that_lacks_a_weight_is_refused(tmp_path, lost):
    checkpoint, file = saved(make_model("llama"), tmp_path), tmp_path / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items() if name != lost}
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(InputError, match=f"no weights for {lost}"):
        checkpoint.load("cpu", "float32")


@pytest.mark.parametrize(
    "quantization",
    [
        {"quant_method": "gptq", "bits": 4},
        {"quant_method": "awq", "bits": 4},
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
        {"quant_method": "compressed-tensors"},
        {"quant_method": "a-new-one"},
    ],
    ids=lambda quantization: quantization["quant_method"],
)
def test_a_quantized_checkpoint_without_its_package_names_the_cause(tmp_path, quantization):
    checkpoint, file = saved(make_model("llama"), tmp_path), tmp_path / "config.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"quantization_config": quantization})
    )
    with pytest.raises(InputError, match=f"quantized with {quantization['quant_method']}"):
        checkpoint.load("cpu", "float32")


def test_a_lora_folder_is_named(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(InputError, match=r"LoRA.*merge_and_unload"):
        _ = Checkpoint(str(tmp_path)).config


def test_the_caches_budget_knows_a_head_wider_than_its_share():
    model = make_model("qwen3", head_dim=32)
    with torch.no_grad():
        cache = model(torch.zeros(1, 1, dtype=torch.long), use_cache=True).past_key_values
    real = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    assert devices.cache_bytes_per_token(model.config, torch.float32) == real


@pytest.mark.parametrize(
    ("driver", "build", "visible", "said"),
    [
        (True, "13.0", None, "driver is too old"),
        (True, None, None, "built without CUDA"),
        (True, "13.0", "", None),
        (False, "13.0", None, None),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_mentioned(
    monkeypatch, tmp_path, driver, build, visible, said
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(devices, "_NVIDIA_DRIVER", tmp_path if driver else tmp_path / "none")
    monkeypatch.setattr(devices.shutil, "which", lambda program: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    warning = devices.why_the_gpu_is_unused()
    assert said in warning if said else warning is None


def test_weights_that_fit_on_no_gpu_are_noticed():
    spread = SimpleNamespace(hf_device_map={"layers.0": 0, "layers.1": "cpu", "lm_head": "disk"})
    assert devices.offloaded_parts(spread) == ["layers.1", "lm_head"]
    assert devices.offloaded_parts(SimpleNamespace(hf_device_map={"": "cpu"})) == []
