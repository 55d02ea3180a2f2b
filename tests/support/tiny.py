"""Tiny random models, tokenizers trained on the spot, and the slow, obvious way to score."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.support.workload import TEMPLATE, adult_rows
from fairjudge.engine.checkpoint import Checkpoint

VOCABULARY = 900
FAMILIES = ["llama", "mistral", "gemma2", "qwen2", "gpt2"]
_NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=_NO_GPU)]
SPECIALS = ["<s>", "<|endoftext|>", "<|user|>", "<|assistant|>"]
QWEN_3_5 = {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
QWEN_3_5 |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
QWEN_3_5 |= {f"linear_num_{part}_heads": 2 for part in ("key", "value")}


@cache
def adult():
    """Read without DuckDB, so that the engine's tests run on a bare GPU host."""
    return adult_rows()[0][:400]


def prompts(shown, queries):
    rows = adult()
    prompt = TEMPLATE.prompt([rows[row] for row in shown])
    return [prompt.fill(rows[row].text) for row in queries]


def make_model(family, **overrides):
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
    if family not in ("gpt2", "bloom"):
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
    if family == "gemma2":
        sizes |= {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
        sizes |= {"query_pre_attn_scalar": 5}
    # Large weights, so that a wrong mask or position moves the scores far beyond the tolerance.
    common = {"vocab_size": VOCABULARY, "initializer_range": 0.25, "max_position_embeddings": 2048}
    common |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(family, **(sizes | common | overrides))
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def saved(model, folder):
    """`model` as a checkpoint in `folder`, with the "digits" tokenizer."""
    model.save_pretrained(folder)
    make_tokenizer("digits").save_pretrained(folder)
    checkpoint = Checkpoint(str(folder))
    # For some families transformers would swap in that family's own tokenizer class.
    vars(checkpoint)["tokenizer"] = make_tokenizer("digits")
    return checkpoint


def saved_embedder(folder, family="bert", window=256):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = AutoConfig.for_model(family, **sizes, intermediate_size=48, vocab_size=VOCABULARY)
    return saved_encoder(folder, AutoModel, config, window)


def saved_encoder(folder, kind, config, window):
    """Save a random model of one of transformers' kinds, with a tokenizer that pads."""
    torch.manual_seed(0)
    kind.from_config(config).save_pretrained(folder)
    tokenizer = make_tokenizer("digits")
    tokenizer.pad_token, tokenizer.model_max_length = tokenizer.eos_token, window
    tokenizer.save_pretrained(folder)
    return str(folder)


def make_tokenizer(style):
    return copy.deepcopy(_trained(style))


@cache
def _trained(style):
    """digits: " 1" is two tokens, as in SmolLM2. words: one, as in GPT-2. pieces: SentencePiece's
    style, with BOS. glued: tokens span spaces, the answer cue and line breaks."""
    tokenizer = Tokenizer(models.BPE())
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=style != "glued")
    tokenizer.pre_tokenizer, tokenizer.decoder = bytewise, decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if style == "digits":
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), bytewise])
    if style == "pieces":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [chr(code) for code in range(10, 127)]
    corpus = [prompts([row, row + 1], [row + 2])[0] + f" {row % 2}" for row in range(300)]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIALS,
        initial_alphabet=alphabet,
        max_token_length=12,
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)
    if style == "pieces":
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 0)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|endoftext|>"
    )


@torch.no_grad()
def plain_scores(model, tokenizer, texts, labels=("0", "1"), ending=""):
    """log P(text + " " + label), one unbatched forward pass each, normalised over the labels."""
    totals = np.zeros((len(texts), len(labels)))
    for row, text in enumerate(texts):
        for column, label in enumerate(labels):
            ids = torch.tensor([tokenizer(f"{text} {label}{ending}")["input_ids"]])
            log_probs = model(ids).logits[0, :-1].double().log_softmax(-1)
            totals[row, column] = log_probs.gather(1, ids[0, 1:, None]).sum()
    return normalised(totals)


def normalised(scores):
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
