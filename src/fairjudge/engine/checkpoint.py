"""A Hugging Face causal model: what can be known without its weights, and loading them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
)
from transformers.quantizers import AutoHfQuantizer
from transformers.utils import is_peft_available, logging

from fairjudge.core.prompts import ChatFrame
from fairjudge.engine.attention import ATTENTION_LAYERS
from fairjudge.engine.checks import has_stray_window, trial_scores, why_different
from fairjudge.engine.devices import (
    context_window,
    placement,
    release_memory,
    rotation_switch,
)
from fairjudge.engine.engine import Engine
from fairjudge.engine.fast_layers import can_use_fast_layers, use_fast_layers
from fairjudge.engine.linear import weight_dtype
from fairjudge.engine.runners import layers_of
from fairjudge.engine.tokens import PromptEncoder, leading_ids
from fairjudge.errors import InputError

# Chat templates that print today's date get this one, so that a prompt is the same on any day.
_TEMPLATE_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_MESSAGE = "FAIRJUDGE-MESSAGE"
_OF_NO_PRODUCT = re.compile("vision|visual|audio|multi_modal|embed_tokens_per_layer")
_WITH_HEAD = re.compile("CausalLM|LMHead|Generation")


@dataclass(frozen=True)
class Checkpoint:
    """A model's files. All that can be known without its weights is read first."""

    name: str
    """A hub name or a folder."""
    revision: str | None = None
    chat: bool = False
    system: str | None = None

    @cached_property
    def config(self) -> Any:
        files = {path.name for path in Path(self.name).glob("*config.json")}
        if "adapter_config.json" in files and not ("config.json" in files and is_peft_available()):
            raise InputError(
                f"{self.name} holds a LoRA or other PEFT adapter, not a whole model. Merge it into "
                "its base model with peft's merge_and_unload, save that, and give its folder."
            )
        with self._reading("configuration"):
            config = AutoConfig.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False
            )
        self._require_causal(config)
        return config

    def _require_causal(self, config: Any) -> None:
        saved_as = config.architectures or []
        is_causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or _needs_its_vision_tower(config)
        is_encoder = any(name.endswith("ForMaskedLM") for name in saved_as) or (
            getattr(config, "is_decoder", None) is False and "bert" in config.model_type
        )
        if not is_causal or config.is_encoder_decoder or is_encoder:
            raise InputError(
                f"{self.name} is a {config.model_type} model, not a causal language model. "
                "Give --model a decoder such as HuggingFaceTB/SmolLM2-135M."
            )
        is_headless = saved_as and not any(_WITH_HEAD.search(name) for name in saved_as)
        if is_headless and not getattr(config, "tie_word_embeddings", True):
            raise self._incomplete(f"lm_head, since it was saved as {saved_as[0]}")

    def _incomplete(self, missing: str) -> InputError:
        return InputError(
            f"{self.name} has no weights for {missing}. They would be random, and so would its "
            "answers. Give --model a checkpoint saved from a model for causal language modelling."
        )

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
        return chat_frame(self.tokenizer, self.name, self.system) if self.chat else ChatFrame()

    @cached_property
    def encoder(self) -> PromptEncoder:
        return PromptEncoder(self.tokenizer, self.frame)

    @property
    def window(self) -> int | None:
        return context_window(self.config)

    @property
    def _loader(self) -> Any:
        has_tower = _needs_its_vision_tower(self.config)
        return AutoModelForImageTextToText if has_tower else AutoModelForCausalLM

    @cached_property
    def _skeleton(self) -> Any:
        """The model's layers, without any weights."""
        with torch.device("meta"):
            return self._loader.from_config(self.config)

    @property
    def parameters(self) -> tuple[int, int]:
        """How many there are, and how many lie outside the embedding and output tables."""
        return self._skeleton.num_parameters(), layer_parameters(self._skeleton)

    @cached_property
    def is_packed(self) -> bool:
        """Whether rows will share their first tokens, and not only their demonstrations.

        Judged without the weights. The engine's own trial has the last word.
        """
        kinds = getattr(self.config.get_text_config(), "layer_types", None) or ()
        return ATTENTION_LAYERS.issuperset(kinds) and self._skeleton._can_set_attn_implementation()

    @property
    def layer_count(self) -> int:
        """Those whose hidden states can be read, which for a few models is none."""
        return len(layers_of(self._skeleton))

    def weight_bytes(self, dtype: str) -> int:
        return self.parameters[0] * weight_dtype(dtype).itemsize

    @cached_property
    def was_scored_wrongly(self) -> bool:
        """By an earlier release."""
        has_sinks = any(name.endswith(".sinks") for name, _ in self._skeleton.named_parameters())
        has_window = has_stray_window(self.config.get_text_config())
        return has_sinks or has_window or rotation_switch(self.config) is not None

    def load(self, device: str, dtype: str) -> Engine:
        model = self._weights(device, dtype)
        is_fast = can_use_fast_layers(model)
        if is_fast and not survives_fast_layers(model, dtype):
            is_fast = False
            del model
            release_memory()
            model = self._weights(device, dtype)
        if dtype == "int8" and not is_fast:
            raise InputError(f"The layers of {self.name} cannot run in int8. Use --dtype fastest.")
        return Engine(model, self.encoder, dtype=dtype)

    def _weights(self, device: str, dtype: str) -> Any:
        """The model as transformers runs it."""
        # transformers would read such weights as if they were not quantized.
        if self._quantization and not AutoHfQuantizer.supports_quant_method(self._quantization):
            raise self._cannot_dequantize("transformers does not know that method.")
        # Only eager attention applies Gemma-2's soft cap, and the plain pass is the reference.
        capped = getattr(self.config.get_text_config(), "attn_logit_softcapping", None)
        with self._reading("weights"):
            model, report = self._loader.from_pretrained(
                self.name,
                revision=self.revision,
                dtype=weight_dtype(dtype),
                device_map=placement(device, self.weight_bytes(dtype)),
                attn_implementation="eager" if capped else None,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise self._incomplete(missing[0] + others)
        return model.eval()

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            with without_progress_bars():
                yield
        except (ImportError, OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            if part == "weights" and self._quantization:
                raise self._cannot_dequantize(reason) from error
            raise InputError(
                f"Cannot load the {part} of {self.name}: {reason} "
                "Give --model a complete Hugging Face causal model."
            ) from error

    @property
    def _quantization(self) -> dict[str, Any] | None:
        return getattr(self.config, "quantization_config", None)

    def _cannot_dequantize(self, reason: str) -> InputError:
        method = self.config.quantization_config.get("quant_method", "bitsandbytes")
        return InputError(
            f"{self.name} is quantized with {method}, which cannot be loaded here: {reason} "
            "Install what it needs, or give --model the original weights."
        )


def _needs_its_vision_tower(config: Any) -> bool:
    """transformers loads some models only whole. Given no image, they run their text model alone."""
    kind = type(config)
    return kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING


def survives_fast_layers(model: Any, dtype: str) -> bool:
    """Give `model` the fast layers, and say whether it still scores as it did."""
    expected, loaded_in = trial_scores(model), model.dtype
    try:
        use_fast_layers(model, dtype, model.get_output_embeddings())
        return why_different(trial_scores(model), expected, loaded_in) is None
    except Exception:  # An architecture that reaches into its layers may fail in any way.
        return False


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
    config = model.config.get_text_config()
    experts = getattr(config, "num_local_experts", None) or getattr(config, "num_experts", None)
    chosen = getattr(config, "num_experts_per_tok", None) or getattr(config, "top_k_experts", None)
    active_share = chosen / experts if isinstance(experts, int) and chosen else 1
    return round(
        sum(
            weights.numel() * (active_share if ".experts." in name else 1)
            for name, weights in model.named_parameters()
            if id(weights) not in tables and not _OF_NO_PRODUCT.search(name)
        )
    )


def chat_frame(tokenizer: Any, name: str, system: str | None = None) -> ChatFrame:
    """The chat template's text around one user message, with thinking off and the date fixed."""
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Leave out --chat and --system.")
    messages = [{"role": "user", "content": _MESSAGE}]
    if system:
        # The frame's control tokens count as such. A zero-width space keeps a user's text text.
        for token in tokenizer.added_tokens_decoder.values():
            if token.special:
                system = system.replace(token.content, "\u200b".join(token.content))
        messages.insert(0, {"role": "system", "content": system})
    try:
        rendered = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=_TODAY.sub(
                lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template()
            ),
        )
    except TemplateError:
        rendered = ""
    if system and system.strip() not in rendered:
        raise InputError(
            f"The chat template of {name} takes no system message. Leave out --system."
        )
    opening, found, turn = rendered.partition(_MESSAGE)
    if not found or turn.count("<think>") > turn.count("</think>"):
        fault = "makes it think before it answers" if found else "drops the user's message"
        raise InputError(
            f"The chat template of {name} {fault}, so the labels cannot be scored. "
            "Leave out --chat, or choose another model."
        )
    if turn.endswith(
        "<|start|>assistant"
    ):  # gpt-oss would next name the channel that it writes to.
        turn += "<|channel|>final<|message|>"
    # The tokenizer adds its BOS token to every prompt, so the template's own must go.
    return ChatFrame(opening.removeprefix(tokenizer.decode(leading_ids(tokenizer))), turn)
