"""What a server's reply holds, in any of their shapes."""

import math
from typing import Any

from fairjudge.errors import InputError, ModelError

Top = dict[str, float]
"""Log-probability by token text."""

# vLLM and OpenAI send this for "no probability" or "not in the list".
_ABSENT = -9999


class NoLogProbabilities(InputError):
    """The reply is in order, but has none."""


def top_tokens(reply: Any, root: str) -> Top:
    """Reads the list shape, the map shape, and Ollama's."""
    try:
        listed = reply["choices"][0]["logprobs"] if "choices" in reply else reply["logprobs"]
        if isinstance(listed, dict) and not listed.get("content"):
            pairs = list(listed["top_logprobs"][0].items())
        else:
            first = (listed["content"] if isinstance(listed, dict) else listed)[0]
            pairs = [(entry["token"], entry["logprob"]) for entry in first["top_logprobs"]]
        top: Top = {}
        for token, value in pairs:
            if value is not None and value > _ABSENT and math.isfinite(value):
                top[token] = max(float(value), top.get(token, -math.inf))
    except (KeyError, IndexError, TypeError, AttributeError):
        top = {}
    if top:
        return top
    if reply.get("done_reason") == "stop" and not written_text(reply):
        raise ModelError(
            f"The model at {root} ends its text where the label should stand, and Ollama then gives "
            "no log-probabilities. Use --template pattern, or add or leave out --chat."
        )
    raise NoLogProbabilities(
        f"The server at {root} returned no log-probabilities. Add --scoring text to read the label "
        "that the model writes. For Ollama, use version 0.12.11 or later and --server ollama."
    )


def written_text(reply: Any) -> str:
    """Give the reply's text, which is empty if the model wrote nothing, or refused."""
    [choice, *_] = reply.get("choices") or [reply]
    message = choice.get("message") or {}
    content = message.get("content") or choice.get("text") or choice.get("response") or ""
    if isinstance(content, list):  # Its other parts are thoughts.
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content)


def finish_reason(reply: Any) -> str | None:
    """Say why the reply ended, as in `stop`, `length` or `content_filter`."""
    [choice, *_] = reply.get("choices") or [reply]
    reason: str | None = choice.get("finish_reason") or choice.get("done_reason")
    return reason


def tokens_computed(reply: Any) -> int:
    """Prompt tokens that the server did not take from its cache, as far as it says."""
    if "prompt_n" in (reply.get("timings") or {}):
        return int(reply["timings"]["prompt_n"])
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return int((usage.get("prompt_tokens") or reply.get("prompt_eval_count") or 0) - cached)
