"""Which kind of server answers at an address, and how it is asked for the likeliest next tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from fairjudge.connectors.models.servers.http import AZURE_HOSTS, ServerConnection

_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}
# Gateways say `owned_by: openai` of any model, so only the host tells OpenAI.
_OPENAI_HOSTS = (".api.openai.com", *AZURE_HOSTS)
_OPENROUTER_HOST = "openrouter.ai"
_FEWEST_TOP = 5
# The least that OpenAI's reasoning models accept.
_SHORT_REPLY_TOKENS = 16
_TEXT_REPLY_TOKENS = 32
THINKING_TOKENS = 4096
# The fields that a request can do without, and the words by which a refusal names each.
_OPTIONAL = {
    "temperature": "temperature",
    "reasoning_effort": "reasoning",
    "response_format": "response_format|schema|structured|grammar",
    "format": "format|schema",
}
_CONTROL_TOKEN = re.compile(
    r"<\|[^\s<>]+\|>|</?s>|<(?:bos|eos|pad|unk|start_of_turn|end_of_turn)>|\[/?INST\]"
)


@dataclass(frozen=True)
class Server:
    kind: str
    """As in `--server`; `auto` if it is unknown."""
    api: str
    """The path between the connection's root and OpenAI's routes: `/v1`, or nothing."""
    weights: dict[str, Any]
    is_openrouter: bool = False


def is_openai(root: str) -> bool:
    return f".{urlsplit(root).hostname}".endswith(_OPENAI_HOSTS)


def recognise(connection: ServerConnection, base_url: str, model: str, kind: str) -> Server:
    """`kind` is what the user said."""
    if is_openai(connection.root):
        path = urlsplit(base_url).path.rstrip("/")
        # Azure has a path for each deployment.
        return Server("openai", "" if "/deployments/" in path else "/v1", {})
    api, listed = _api_and_models(connection, base_url)
    entry: dict[str, Any] = next(
        (m for m in listed if m.get("id") == model), listed[0] if listed else {}
    )
    if kind == "auto":
        kind = _OWNERS.get(str(entry.get("owned_by")), "auto")
    if kind == "auto" and "version" in connection.look("/api/version"):
        kind = "ollama"
    weights: dict[str, Any] = {}
    if kind == "ollama":
        tags = connection.look("/api/tags").get("models") or []
        same = [m for m in tags if _ollama_name(str(m.get("name"))) == _ollama_name(model)]
        weights = {"digest": [m.get("digest") for m in same]}
    elif kind == "llama.cpp":
        meta = entry.get("meta") or {}
        weights = {"id": entry.get("id"), **{k: meta.get(k) for k in ("n_params", "size")}}
    elif kind in ("vllm", "sglang"):
        weights = {"root": entry.get("root")}
    return Server(kind, api, weights, urlsplit(base_url).hostname == _OPENROUTER_HOST)


def _api_and_models(connection: ServerConnection, base_url: str) -> tuple[str, list[Any]]:
    """A path that is given is kept, unless the models are listed under its `/v1`."""
    path = urlsplit(base_url).path.rstrip("/")
    choices = ["/v1"] if not path or path.endswith("/v1") else ["", "/v1"]
    for api in choices:
        if listed := connection.look(f"{api}/models").get("data"):
            return api, [entry for entry in listed if isinstance(entry, dict)]
    return choices[0] if re.search(r"/v\d", path) else "/v1", []


def _ollama_name(name: str) -> str:
    """Ollama ignores letter case, and fills in the registry, the library and the tag."""
    name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name.removesuffix(":latest")


def _as_text(text: str) -> str:
    """A server would read a control token in a row as one. A zero-width space keeps it text."""
    return _CONTROL_TOKEN.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)


def chat_messages(prompt: str, system: str | None) -> list[dict[str, str]]:
    """Write a prompt as messages in OpenAI's form."""
    contents = {"system": system, "user": prompt}
    return [{"role": role, "content": text} for role, text in contents.items() if text]


@dataclass(frozen=True)
class Dialect:
    """Nothing here asks for prompt scores, which bypass a prefix cache."""

    server: Server
    model: str
    chat: bool
    top: int | None = 20
    """How many of the likeliest tokens to list. None asks for text alone."""
    reply_tokens: int = 1
    length_field: str = "max_tokens"
    no_reasoning: bool = False
    constrains: bool = False
    """Whether the reply is held to a JSON object with one of the labels."""
    refused: frozenset[str] = frozenset()
    """Optional fields that are left out."""
    ollama_context: int | None = 8192
    """The tokens to ask for, since Ollama's default is short. None leaves the server's own setting."""

    @classmethod
    def default(cls, server: Server, model: str, route: str, *, text: bool) -> "Dialect":
        chat = route != "completions"
        dialect = cls(server, model, chat, constrains=route == "structured")
        if server.kind == "openai" and chat:
            dialect = replace(dialect, length_field="max_completion_tokens")
        return replace(dialect, top=None, reply_tokens=_TEXT_REPLY_TOKENS) if text else dialect

    def request(
        self, prompt: str, system: str | None, labels: Sequence[str]
    ) -> tuple[str, dict[str, Any]]:
        """Make the path and the body of one call."""
        prompt = _as_text(prompt)
        messages = chat_messages(prompt, system and _as_text(system))
        body: dict[str, Any] = {"model": self.model}
        body |= {"messages": messages} if self.chat else {"prompt": prompt}
        is_ollama = self.server.kind == "ollama"
        if self.top and (self.chat or is_ollama):
            body |= {"logprobs": True, "top_logprobs": self.top}
        elif self.top:
            body["logprobs"] = self.top
        path, fields = self._for_ollama(labels) if is_ollama else self._for_openai(labels)
        body |= {name: value for name, value in fields.items() if name not in self.refused}
        return path, body

    def _for_openai(self, labels: Sequence[str]) -> tuple[str, dict[str, Any]]:
        kind = self.server.kind
        body: dict[str, Any] = {"temperature": 0, self.length_field: self.reply_tokens}
        if self.constrains:
            form = {"name": "answer", "strict": True, "schema": _schema(labels)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        if self.top and self.server.is_openrouter:
            # Otherwise it may choose a provider that ignores `logprobs`.
            body["provider"] = {"require_parameters": True}
        if self.no_reasoning:
            body["reasoning_effort"] = "none"
        if kind == "llama.cpp":
            body["cache_prompt"] = True
        if self.chat and kind in ("vllm", "sglang", "llama.cpp"):
            body["chat_template_kwargs"] = {"enable_thinking": False}
        return f"{self.server.api}/{'chat/' if self.chat else ''}completions", body

    def _for_ollama(self, labels: Sequence[str]) -> tuple[str, dict[str, Any]]:
        options = {"num_predict": self.reply_tokens, "temperature": 0}
        if self.ollama_context:
            options["num_ctx"] = self.ollama_context
        body = {"stream": False, "truncate": False, "options": options}
        if self.constrains:
            body["format"] = _schema(labels)
        if self.chat:
            return "/api/chat", body | {"think": False}
        return "/api/generate", body | {"raw": True}

    def adapted_to(self, complaint: str) -> "Dialect | None":
        """What to try after a refusal in these words. Each change is made once."""
        said = complaint.lower()
        is_about_a_bound = re.search(r"less than|at most|maximum|between|greater|exceed|<=", said)
        if re.search("logprobs|top_n_tokens", said) and is_about_a_bound:
            return replace(self, top=_FEWEST_TOP) if (self.top or 0) > _FEWEST_TOP else None
        if "max_completion_tokens" in said and self.length_field == "max_tokens":
            return replace(self, length_field="max_completion_tokens")
        if "output limit" in said and not self.top and self.reply_tokens < THINKING_TOKENS:
            return replace(self, reply_tokens=THINKING_TOKENS)
        if re.search(r"max_\w*tokens|output limit", said):
            is_short = self.reply_tokens < _SHORT_REPLY_TOKENS
            return replace(self, reply_tokens=_SHORT_REPLY_TOKENS) if is_short else None
        if (
            re.search("logprobs|reasoning|temperature", said)
            and self.chat
            and not self.no_reasoning
        ):
            return replace(self, no_reasoning=True)
        sent = self.request("", None, ())[1]
        named = [name for name in _OPTIONAL if name in sent and re.search(_OPTIONAL[name], said)]
        # Few servers say clearly that they have no structured output.
        named = named or [name for name in ("response_format", "format") if name in sent]
        return replace(self, refused=self.refused | {named[0]}) if named else None


def _schema(labels: Sequence[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(labels)}},
        "required": ["answer"],
        "additionalProperties": False,
    }
