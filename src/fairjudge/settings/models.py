"""Settings for the language model, the embedder and the entailment model."""

import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import ModelName, Text


class ModelSettings(Section):
    """The models."""

    model: ModelName | None = setting(
        None,
        "a hub name, a folder, python:module:function, or a name on a server",
        Role.SAVED | Role.AT_LOAD | Role.IN_SHORT_HELP,
        value="M",
    )
    revision: Text | None = setting(
        None,
        "a hub model's branch, tag or commit; for a function or a server, any text that marks a "
        "new version",
        Role.SAVED | Role.ADDRESS | Role.AT_LOAD,
        value="REV",
    )
    device: Literal["auto", "cuda", "mps", "cpu"] = setting(
        "auto", "where the models run", Role.AT_LOAD
    )
    dtype: Literal["auto", "fastest", "float32", "bfloat16", "float16", "int8"] = setting(
        "auto",
        "the language model's precision; auto is float32 on a CPU and 16 bits on a GPU; fastest "
        "is bfloat16 wherever the device has it, for the embedder too",
        Role.SAVED | Role.AT_LOAD | Role.IN_RUN_HELP,
    )
    chat: bool = setting(False, "put each prompt through the model's chat template", Role.SAVED)
    system: Text | None = setting(
        None,
        "a chat model's system message; it implies --chat",
        Role.SAVED | Role.OWN_WORDS,
        value="TEXT",
    )
    embedder: ModelName = setting(
        "sentence-transformers/all-mpnet-base-v2",
        "a hub name, a folder, or python:module:function",
        Role.AT_LOAD,
        value="M",
    )
    entailment_model: ModelName = setting(
        "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
        "the NLI model that reads --define: a hub name, a folder, or python:module:function",
        Role.AT_LOAD,
        value="M",
    )

    base_url: Text | None = setting(
        None,
        "score --model on this server; its key is read from $FAIRJUDGE_API_KEY",
        Role.SAVED | Role.ADDRESS | Role.AT_LOAD | Role.IN_RUN_HELP,
        value="URL",
    )
    server: Literal["auto", "vllm", "sglang", "llama.cpp", "ollama", "openai"] = setting(
        "auto", "the kind of server", Role.SAVED | Role.ADDRESS | Role.AT_LOAD
    )
    route: Literal["auto", "completions", "chat", "structured"] = setting(
        "auto",
        "the server's route; structured is chat with the reply held to the labels",
        Role.ADDRESS,
        unset="chat with --chat, for OpenAI, and for a server that has no other; then "
        "structured under --scoring text",
    )
    scoring: Literal["logprobs", "text"] = setting(
        "logprobs",
        "text reads the label that the model writes, for a server or function that gives no "
        "log-probabilities",
        Role.SAVED | Role.AT_LOAD,
    )
    concurrency: int = setting(8, "calls to the server at once", Role.AT_LOAD, ge=1, le=256)
    max_calls: int | None = setting(
        None,
        "stop after this many calls to the server, in all of a run's stages",
        Role.AT_LOAD,
        ge=1,
    )

    @property
    def uses_chat(self) -> bool:
        return self.chat or self.system is not None

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://unused")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
            raise ValueError(
                "should hold no password or key, since it is logged; set $FAIRJUDGE_API_KEY"
            )
        return url
