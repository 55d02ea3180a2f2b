"""A Hugging Face causal model: what can be known without its weights, and loading them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING
from transformers.utils import logging

from fairjudge.core._prompts import ChatFrame
from fairjudge.engine._devices import context_window, placement
from fairjudge.engine._engine import Engine
from fairjudge.engine._tokens import PromptEncoder, leading_ids
from fairjudge.errors import InputError

# Chat templates that print today's date get this one, so that a prompt is the same on any day.
_TEMPLATE_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_MESSAGE = "FAIRJUDGE-MESSAGE"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A hub name or a folder."""
    revision: str | None = None
    chat: bool = False

    @cached_property
    def config(self) -> Any:
        with self._reading("configuration"):
            config = AutoConfig.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False
            )
        masked = any(name.endswith("ForMaskedLM") for name in config.architectures or [])
        encoder = masked or (
            getattr(config, "is_decoder", None) is False and "bert" in config.model_type
        )
        if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder or encoder:
            raise InputError(
                f"{self.name} is a {config.model_type} model, not a causal language model. "
                "Give --model a decoder such as HuggingFaceTB/SmolLM2-135M."
            )
        return config

    @cached_property
    def tokenizer(self) -> Any:
        with self._reading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False
            )
        # Without tokenizer files, transformers builds an empty tokenizer rather than fail.
        if not tokenizer("Person", add_special_tokens=False)["input_ids"]:
            raise InputError(f"{self.name} has no tokenizer files. Save the tokenizer there too.")
        return tokenizer

    @cached_property
    def frame(self) -> ChatFrame:
        return chat_frame(self.tokenizer, self.name) if self.chat else ChatFrame()

    @cached_property
    def encoder(self) -> PromptEncoder:
        return PromptEncoder(self.tokenizer, self.frame)

    @property
    def window(self) -> int | None:
        return context_window(self.config)

    @cached_property
    def parameters(self) -> tuple[int, int]:
        """How many there are, and how many lie outside the embedding and output tables."""
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(self.config)
        return model.num_parameters(), layer_parameters(model)

    def load(self, device: str, dtype: str) -> Engine:
        precision = getattr(torch, dtype)
        # Only eager attention applies Gemma-2's soft cap, and the plain pass is the reference.
        capped = getattr(self.config.get_text_config(), "attn_logit_softcapping", None)
        with self._reading("weights"):
            model = AutoModelForCausalLM.from_pretrained(
                self.name,
                revision=self.revision,
                dtype=precision,
                device_map=placement(device, self.parameters[0] * precision.itemsize),
                attn_implementation="eager" if capped else None,
                trust_remote_code=False,
            )
        return Engine(model.eval(), self.encoder)

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            with without_progress_bars():
                yield
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"Cannot load the {part} of {self.name}: {reason} "
                "Give --model a complete Hugging Face causal model."
            ) from error


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide transformers' own bars, which would tear through ours."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def layer_parameters(model: Any) -> int:
    """Parameters that multiply every token, which costs about twice as many operations."""
    tables = {id(model.get_input_embeddings().weight), id(model.get_output_embeddings().weight)}
    return sum(p.numel() for p in model.parameters() if id(p) not in tables)


def chat_frame(tokenizer: Any, name: str) -> ChatFrame:
    """The chat template's text around one user message, with thinking off and the date fixed."""
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Leave out --chat.")
    rendered = tokenizer.apply_chat_template(
        [{"role": "user", "content": _MESSAGE}],
        tokenize=False,
        add_generation_prompt=True,
        enable_thinking=False,
        chat_template=_TODAY.sub(
            lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template()
        ),
    )
    opening, found, turn = rendered.partition(_MESSAGE)
    if not found or turn.count("<think>") > turn.count("</think>"):
        fault = "makes it think before it answers" if found else "drops the user's message"
        raise InputError(
            f"The chat template of {name} {fault}, so the labels cannot be scored. "
            "Leave out --chat, or choose another model."
        )
    # The tokenizer adds its BOS token to every prompt, so the template's own must go.
    return ChatFrame(opening.removeprefix(tokenizer.decode(leading_ids(tokenizer))), turn)
