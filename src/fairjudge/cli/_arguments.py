"""The command line's flags, made from the fields of `Settings`."""

import argparse
from importlib.metadata import version
from typing import Any, Literal, get_args, get_origin

from fairjudge.settings import Settings, _flag

DEMO: dict[str, Any] = {
    "source": "adult",
    "model": "HuggingFaceTB/SmolLM2-135M",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "search": "fast",
    "k": 3,
    "jury_size": 10,
    "candidates": 60,
    "max_train_rows": 1000,
    "max_test_rows": 300,
    "compare": "random",
}

_PLACEHOLDERS = {
    "data": "PATH",
    "model": "M",
    "embedder": "M",
    "revision": "REV",
    "omega": "X",
    "compare": "NAMES",
    "workspace": "DIR",
    "out": "DIR",
}

_COMMANDS = {
    "demo": ("a scaled-down run on the bundled Adult rows, sized for a laptop", "fairjudge demo"),
    "inspect": (
        "show what was read, a sample prompt, and what a run would cost; loads no weights",
        "fairjudge inspect adult --model HuggingFaceTB/SmolLM2-135M",
    ),
    "run": (
        "choose demonstrations, evaluate them and record the run",
        "fairjudge run compas --model meta-llama/Meta-Llama-3-8B --search fast --out results",
    ),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fairjudge",
        description="Find the few-shot demonstrations that make a language model an accurate and "
        "fair classifier.",
    )
    parser.add_argument("--version", action="version", version=f"fairjudge {version('fairjudge')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, example) in _COMMANDS.items():
        # Abbreviations are off, because a later flag could make one ambiguous.
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: {example}",
            allow_abbrev=False,
        )
        if name != "demo":
            help_text = Settings.model_fields["source"].description
            command.add_argument("source", metavar="SOURCE", help=help_text)
        _add_settings(command, DEMO if name == "demo" else {})
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _add_settings(command: argparse.ArgumentParser, presets: dict[str, Any]) -> None:
    """Values stay text and absent flags stay absent: `Settings` does all checking and defaults."""
    for name, field in Settings.model_fields.items():
        if name == "source":
            continue
        options: dict[str, Any] = {"metavar": _PLACEHOLDERS.get(name, "N")}
        text, default = str(field.description), presets.get(name, field.default)
        if field.annotation is bool:
            options = {"action": "store_true"}
        elif default not in (None, ()):
            shown = ",".join(default) if isinstance(default, tuple) else default
            text = f"{text.partition(' (default:')[0]} (default: {shown})"
        if get_origin(field.annotation) is Literal:
            options["metavar"] = "{" + ",".join(get_args(field.annotation)) + "}"
        command.add_argument(
            _flag(name),
            dest=name,
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
            **options,
        )
