import numpy as np
import pytest
import torch
from accelerate import dispatch_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairjudge import InputError, ModelError
from fairjudge.engine import devices
from fairjudge.engine.attention_plan import plan_attention
from fairjudge.engine.engine import Engine
from fairjudge.engine.packing import Packer, Request
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import (
    DEVICES,
    FAMILIES,
    make_model,
    make_tokenizer,
    normalised,
    plain_scores,
    prompts,
)

LABELS = ["0", "1"]
TREE = prompts([0, 1], [10, 11, 12]) + prompts([0, 2], [10, 11, 12])


def build(family="llama", style="digits", pass_tokens=None, **overrides):
    model, tokenizer = make_model(family, **overrides), make_tokenizer(style)
    return Engine(model, PromptEncoder(tokenizer), pass_tokens=pass_tokens), model, tokenizer


def assert_plain(engine, model, tokenizer, texts=TREE, labels=LABELS, ending=""):
    expected = plain_scores(model, tokenizer, texts, labels, ending)
    assert_allclose(normalised(engine(texts, labels)), expected, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_takes_the_fast_path_and_equals_a_plain_pass(family):
    engine, model, tokenizer = build(family, pass_tokens=300)
    assert engine.fallback_reason is None
    assert_plain(engine, model, tokenizer)
    assert_plain(engine, model, tokenizer, prompts([0, 1, 3], [10, 11]))


@pytest.mark.parametrize("family", FAMILIES)
def test_hidden_states_are_those_of_a_plain_pass_at_the_answers_place(family):
    engine, model, tokenizer = build(family, "words", pass_tokens=300)
    texts, labels = TREE[::-1], ["low", "very high"]
    found = engine(texts, labels, [1])
    assert_allclose(found[:, :2], engine(texts, labels), atol=1e-5)
    for row, encoded in zip(found, PromptEncoder(tokenizer).encode(texts, labels), strict=True):
        with torch.inference_mode():
            plain = model(torch.tensor(encoded.ids)[None], output_hidden_states=True)
        assert_allclose(row[2:], plain.hidden_states[1][0, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "window"),
    [
        ("mistral", {"sliding_window": 40}),
        ("gemma2", {"sliding_window": 40}),
        ("qwen2", {"sliding_window": 40, "use_sliding_window": True, "max_window_layers": 1}),
    ],
)
@pytest.mark.parametrize("device", DEVICES)
def test_a_sliding_window_shorter_than_the_prompt(family, window, device):
    _, model, tokenizer = build(family, **window)
    engine = Engine(make_model(family, **window).to(device), PromptEncoder(tokenizer))
    assert engine.fallback_reason is None
    assert_plain(engine, model, tokenizer)
    unwindowed, *_ = build(family)
    assert np.abs(engine(TREE, LABELS) - unwindowed(TREE, LABELS)).max() > 0.01


def test_an_architecture_that_cannot_pack_falls_back_and_is_still_right():
    engine, model, tokenizer = build("bloom")
    assert engine.fallback_reason
    assert_plain(engine, model, tokenizer)


def test_scores_are_log_probabilities_over_the_whole_vocabulary():
    engine, model, tokenizer = build(style="words")
    with torch.no_grad():
        logits = model(**tokenizer(TREE[0], return_tensors="pt")).logits[0, -1]
    ids = [tokenizer(f" {label}")["input_ids"][0] for label in LABELS]
    assert_allclose(engine(TREE[:1], LABELS)[0], logits.log_softmax(-1)[ids], atol=1e-4)


def test_five_demonstrations_and_a_hundred_jurors_need_far_fewer_tokens():
    engine, _, tokenizer = build()
    plain = 0
    for step in range(5):
        for candidate in (20, 21):
            texts = prompts([*range(step), candidate], range(100, 200))
            engine(texts, LABELS)
            plain += sum(len(ids) for ids in tokenizer(texts)["input_ids"])
    assert plain / engine.tokens_computed >= 4.5


def test_tokens_computed_is_what_the_model_was_given():
    engine, model, _ = build(pass_tokens=200)
    seen = []
    model.get_input_embeddings().register_forward_hook(lambda _, i, o: seen.append(i[0].numel()))
    engine(TREE, LABELS)
    assert engine.tokens_computed == sum(seen) > 0


@pytest.mark.parametrize("style", ["digits", "words", "pieces", "glued"])
def test_labels_are_scored_as_a_demonstration_has_them(style):
    assert_plain(*build(style=style))


@pytest.mark.parametrize("style", ["digits", "words", "pieces"])
def test_labels_that_start_alike_are_told_apart(style):
    assert_plain(*build(style=style), labels=["high risk", "high value", "low"])


def test_a_label_that_begins_another_is_scored_with_its_line_break():
    assert_plain(*build(), labels=["1", "10"], ending="\n")


def test_a_row_scores_the_same_alone_and_beside_a_much_longer_one():
    stem, row = TREE[0].rsplit("\n", 1)
    alone = build()[0](TREE[:1], LABELS)
    beside = build()[0]([f"{stem}\n{row * 5}", TREE[0]], LABELS)
    assert_allclose(beside[1], alone[0], atol=1e-4)


def test_batch_size_changes_no_vote():
    texts = prompts([0], range(10, 42))
    outcomes = []
    for size in (1, 5, 32):
        engine = build()[0]
        outcomes.append(
            np.vstack([engine(texts[i : i + size], LABELS) for i in range(0, 32, size)])
        )
    for other in outcomes[1:]:
        assert_allclose(other, outcomes[0], atol=1e-4)
        assert (other.argmax(1) == outcomes[0].argmax(1)).all()


def test_coming_back_to_a_candidate_reuses_its_prefix_unchanged():
    engine, _, tokenizer = build(pass_tokens=100)
    first = engine(TREE[:3], LABELS)
    engine(TREE[3:], LABELS)
    before = engine.tokens_computed
    assert_allclose(engine(TREE[:3], LABELS), first, atol=1e-5)
    queries = [text.rsplit("\n", 1)[1] + " " for text in TREE[:3]]
    assert engine.tokens_computed - before <= sum(map(len, tokenizer(queries)["input_ids"]))


def test_the_same_prompt_twice_in_one_call():
    scores = build()[0]([TREE[0], TREE[1], TREE[0]], LABELS)
    assert (scores[0] == scores[2]).all()
    assert (scores[0] != scores[1]).all()


def test_a_tokenizer_larger_than_the_output_layer():
    model, tokenizer = make_model("llama"), make_tokenizer("digits")
    tokenizer.add_tokens([f"<extra{number}>" for number in range(500)])
    engine = Engine(model, PromptEncoder(tokenizer))
    assert_plain(engine, model, tokenizer)
    with pytest.raises(InputError, match="knows only 900 tokens"):
        engine(["<extra499> Income:"], LABELS)


def test_nan_is_an_error():
    engine, model, _ = build()
    model.lm_head.weight.data[5] = torch.nan
    with pytest.raises(ModelError, match="NaN"):
        engine(TREE, LABELS)


def test_a_prompt_past_the_window_is_refused_not_cut():
    with pytest.raises(InputError, match="context window holds 100"):
        build(max_position_embeddings=100)[0](TREE, LABELS)


def limit_memory(model, tokens):
    def check(_, arguments):
        if arguments[0].shape[1] > tokens:
            raise torch.OutOfMemoryError("out of memory")

    return model.model.layers[1].mlp.register_forward_pre_hook(check)


def test_out_of_memory_shrinks_the_pass_and_loses_nothing():
    engine, model, tokenizer = build(pass_tokens=4096)
    texts = prompts([0], range(10, 30))
    with limit_memory(model, 300):
        scores = engine(texts, LABELS)
    assert engine.pass_tokens <= 300
    assert_allclose(normalised(scores), plain_scores(model, tokenizer, texts), atol=1e-4)


def test_out_of_memory_on_one_prompt_is_a_clear_error():
    engine, model, _ = build()
    with limit_memory(model, 5), pytest.raises(ModelError, match="single prompt"):
        engine(TREE, LABELS)


def test_sixteen_bit_margins_are_not_rounded_to_sixteen_bits():
    model, tokenizer = make_model("llama", initializer_range=0.05), make_tokenizer("digits")
    expected = plain_scores(model, tokenizer, TREE)
    engine = Engine(model.to(torch.bfloat16), PromptEncoder(tokenizer))
    scores = engine(TREE, LABELS)
    assert engine.fallback_reason is None
    assert_allclose(normalised(scores), expected, atol=0.02)
    margins = (scores[:, 1] - scores[:, 0]) * 2**12
    assert np.abs(margins - margins.round()).max() > 0.05


def test_a_model_dispatched_over_several_places(tmp_path):
    model, tokenizer = make_model("llama"), make_tokenizer("digits")
    expected = plain_scores(model, tokenizer, TREE)
    places = dict.fromkeys(["model.embed_tokens", "model.norm", "model.rotary_emb"], "cpu")
    places |= {"model.layers.0": "cpu", "model.layers.1": "disk", "model.layers.2": "disk"}
    spread = dispatch_model(model, places | {"lm_head": "cpu"}, offload_dir=tmp_path)
    engine = Engine(spread, PromptEncoder(tokenizer))
    assert engine.fallback_reason is None
    assert_allclose(normalised(engine(TREE, LABELS)), expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("family", FAMILIES)
def test_on_a_gpu(family):
    model, tokenizer = make_model(family), make_tokenizer("digits")
    expected = plain_scores(model, tokenizer, TREE)
    engine = Engine(model.cuda(), PromptEncoder(tokenizer))
    assert engine.fallback_reason is None
    assert_allclose(normalised(engine(TREE, LABELS)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("cuda", "mps", "bf16", "expected"),
    [
        (True, False, True, ("cuda", "bfloat16")),
        (True, False, False, ("cuda", "float16")),
        (False, True, True, ("mps", "bfloat16")),
        (False, True, False, ("mps", "float16")),
        (False, False, False, ("cpu", "float32")),
    ],
)
def test_device_and_dtype(monkeypatch, cuda, mps, bf16, expected):
    monkeypatch.setattr(devices, "_cuda_works", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: bf16)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: bf16)
    device = devices.pick_device()
    assert device == expected[0]
    assert devices.pick_dtype(device) == expected[1]


def test_a_model_too_large_for_one_gpu_is_spread(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (24e9, 24e9))
    assert devices.placement("cuda", 16 * 10**9) == "cuda"
    assert devices.placement("cuda", 64 * 10**9) == "auto"


sequences = st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=9), st.integers(0, 9))


@given(
    st.lists(sequences, min_size=1, max_size=30),
    st.integers(1, 20),
    st.integers(0, 20),
    st.integers(0, 5),
)
def test_every_query_sees_exactly_its_own_prefix(cases, budget, kept, spare_keys):
    """A slot stands for the prefix that was written to it, as keys and values do."""
    requests = [Request(np.array(ids, np.int32), min(stem, len(ids))) for ids, stem in cases]
    packer, pool = Packer(kept), {}
    while requests:
        pack = packer.pack(requests, budget)
        owners = np.searchsorted(pack.finals, np.arange(len(pack.ids)))
        prefixes = [
            tuple(requests[o].ids[: p + 1]) for o, p in zip(owners, pack.positions, strict=True)
        ]
        assert [prefix[-1] for prefix in prefixes] == pack.ids.tolist()
        pool.update(zip(pack.slots.tolist(), prefixes, strict=True))
        every_token, final_tokens = plan_attention(pack, spare_keys)
        for plan, places in ((every_token, range(len(pack.ids))), (final_tokens, pack.finals)):
            assert plan.block_queries.ravel()[plan.restore].tolist() == list(range(len(places)))
            for query, place in enumerate(places):
                prefix, block = prefixes[place], plan.restore[query] // plan.block_queries.shape[1]
                shared = [
                    slot
                    for one in plan.prefixes
                    if one.queries.start <= query < one.queries.stop
                    for slot in one.keys
                ]
                assert plan.first_key_positions[block] == len(shared) <= plan.positions[query]
                slots = [*shared, *plan.block_keys[block]][: plan.positions[query] + 1]
                assert [pool[slot] for slot in slots] == [
                    prefix[: end + 1] for end in range(len(prefix))
                ]
        requests = requests[len(pack.finals) :]


def test_rows_under_one_prompt_attend_to_it_once():
    encoder, packer = PromptEncoder(make_tokenizer("digits")), Packer(1000)
    first, *others = encoder.encode(sorted(prompts(range(5), range(10, 31))), LABELS)
    packer.pack([Request(first.ids, first.prefix_length)], 4096)
    pack = packer.pack([Request(one.ids, one.prefix_length) for one in others], 4096)
    for plan in plan_attention(pack, 32):
        [prefix] = plan.prefixes
        assert prefix.queries == slice(0, len(plan.positions))
        assert len(prefix.keys) >= first.prefix_length > 2 * plan.block_keys.shape[1]
