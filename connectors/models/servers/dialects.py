"""How each kind of server is recognised, and asked for the likeliest next tokens."""

import math
import re
from typing import Any
from urllib.parse import urlsplit

from fairjudge.connectors.models.servers.http import ServerConnection
from fairjudge.errors import InputError

Top = dict[str, float]
"""Log-probability by token text."""

_TOP = 20
_OLLAMA_CONTEXT = 8192
# vLLM and OpenAI send this for "no probability" or "not in the list".
_ABSENT = -9999
_CONTROL_TOKEN = re.compile(
    r"<\|[^\s<>]+\|>|</?s>|<(?:bos|eos|pad|unk|start_of_turn|end_of_turn)>|\[/?INST\]"
)


def identify(connection: ServerConnection, model: str, kind: str) -> tuple[str, dict[str, Any]]:
    """The kind of server, and what it tells of the model's weights."""
    if urlsplit(connection.root).hostname == "api.openai.com":
        return "openai", {}
    listed = [m for m in connection.look("/v1/models").get("data") or [] if isinstance(m, dict)]
    entry = next((m for m in listed if m.get("id") == model), listed[0] if listed else {})
    if kind == "auto":
        owners = {"llamacpp": "llama.cpp", "vllm": "vllm", "openai": "openai", "system": "openai"}
        kind = owners.get(str(entry.get("owned_by")), "auto")
    if kind == "auto" and "version" in connection.look("/api/version"):
        kind = "ollama"
    if kind == "ollama":
        tags = connection.look("/api/tags").get("models") or []
        digests = [m.get("digest") for m in tags if m.get("name") in (model, f"{model}:latest")]
        return kind, {"digest": digests}
    if kind == "llama.cpp":
        meta = entry.get("meta") or {}
        return kind, {"id": entry.get("id"), **{k: meta.get(k) for k in ("n_params", "size")}}
    return kind, {"root": entry.get("root")} if kind == "vllm" else {}


def request(kind: str, chat: bool, model: str, prompt: str) -> tuple[str, dict[str, Any]]:
    """The path and the body. Nothing here asks for prompt scores, which bypass a prefix cache."""
    # A server would read a control token in a row as one. A zero-width space keeps it text.
    prompt = _CONTROL_TOKEN.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", prompt)
    body: dict[str, Any] = {"model": model}
    body |= {"messages": [{"role": "user", "content": prompt}]} if chat else {"prompt": prompt}
    if kind == "ollama":
        body |= {"stream": False, "truncate": False, "logprobs": True, "top_logprobs": _TOP}
        body["options"] = {"num_predict": 1, "temperature": 0, "num_ctx": _OLLAMA_CONTEXT}
        return (
            ("/api/chat", body | {"think": False})
            if chat
            else ("/api/generate", body | {"raw": True})
        )
    body["temperature"] = 0
    if not chat:
        body |= {"max_tokens": 1, "logprobs": _TOP}
        return "/v1/completions", body | ({"cache_prompt": True} if kind == "llama.cpp" else {})
    body |= {"logprobs": True, "top_logprobs": _TOP}
    body["max_completion_tokens" if kind == "openai" else "max_tokens"] = 1
    if kind in ("vllm", "llama.cpp"):
        body["chat_template_kwargs"] = {"enable_thinking": False}
    return "/v1/chat/completions", body


def top_tokens(reply: Any, root: str) -> Top:
    """Reads the list shape, the map shape, and Ollama's."""
    try:
        found = reply["choices"][0]["logprobs"] if "choices" in reply else reply["logprobs"]
        if isinstance(found, dict) and not found.get("content"):
            pairs = list(found["top_logprobs"][0].items())
        else:
            first = (found["content"] if isinstance(found, dict) else found)[0]
            pairs = [(entry["token"], entry["logprob"]) for entry in first["top_logprobs"]]
        top: Top = {}
        for token, value in pairs:
            if value is not None and value > _ABSENT and math.isfinite(value):
                top[token] = max(float(value), top.get(token, -math.inf))
    except (KeyError, IndexError, TypeError, AttributeError):
        top = {}
    if not top:
        raise InputError(
            f"The server at {root} returned no log-probabilities. Use a model that offers them; "
            "for Ollama, use version 0.12.11 or later and --server ollama."
        )
    return top


def tokens_computed(reply: Any) -> int:
    """Prompt tokens that the server did not take from its cache, as far as it says."""
    if "prompt_n" in (reply.get("timings") or {}):
        return int(reply["timings"]["prompt_n"])
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return int((usage.get("prompt_tokens") or reply.get("prompt_eval_count") or 0) - cached)
