"""Python callables as models, embedders and methods.

Settings hold only text, so a callable gets a name that leads back to it within this process.
"""

import uuid
from collections.abc import Callable
from typing import Any

MARK = "#"
"""Parts a callable's own name from what makes it unique."""

_TAKE_CALLABLES = {"model", "embedder", "method"}

IN_MEMORY: dict[str, Callable[..., Any]] = {}


def with_callables_named(settings: dict[str, Any]) -> dict[str, Any]:
    named = {key: _named(settings[key]) for key in _TAKE_CALLABLES & settings.keys()}
    if isinstance(rivals := settings.get("compare"), list | tuple):
        named["compare"] = [_named(rival) for rival in rivals]
    return settings | named


def _named(value: Any) -> Any:
    """A new name each time, because nothing shows whether what a callable uses has changed."""
    if not callable(value):
        return value
    qualified_name = getattr(value, "__qualname__", f"<{type(value).__name__}>")
    name = (
        f"python:{getattr(value, '__module__', None)}:{qualified_name}{MARK}{uuid.uuid4().hex[:12]}"
    )
    IN_MEMORY[name] = value
    return name
