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
    "flip_rows": 40,
}

_PLACEHOLDERS = {
    **dict.fromkeys(["label", "group", "split_column", "feature", "drop"], "COL"),
    **dict.fromkeys(["model", "embedder"], "M"),
    **dict.fromkeys(["workspace", "out"], "DIR"),
    **dict.fromkeys(["missing", "label_words", "compare"], "A,B"),
    "data": "PATH",
    "positive": "VALUE",
    "bins": "COL=A,B",
    "decode": "COL=CODE:WORD,...",
    "table": "NAME",
    "rename": "COL=NAME",
    "instruction": "TEXT",
    "revision": "REV",
    "base_url": "URL",
    "omega": "X",
}
_REPEATED = {"group", "bins", "decode", "feature", "drop", "rename"}
# The setting with which each section of the help begins.
_SECTIONS = {
    "data": "data",
    "label": "your own table",
    "feature": "prompt",
    "model": "model",
    "base_url": "model server",
    "method": "selection",
    "compare": "results",
}
_PREDICT_SETTINGS = (
    *("table", "decimal", "model", "revision", "device", "dtype"),
    *("base_url", "server", "concurrency", "max_calls"),
)

_OPERANDS = {"demo": "", "predict": "RUN_DIR FILE "}
_COMMANDS = {
    "demo": ("a scaled-down run on the bundled Adult rows, sized for a laptop", "fairjudge demo"),
    "inspect": (
        "show what was read, a sample prompt, and what a run would cost; loads no weights",
        "fairjudge inspect adult --model HuggingFaceTB/SmolLM2-135M",
    ),
    "run": (
        "choose demonstrations, evaluate them and record the run",
        "fairjudge run loans.xlsx --label approved --positive yes --group sex --model MODEL",
    ),
    "predict": (
        "apply a run's prompt to new rows",
        "fairjudge predict results new.csv --out answers.csv",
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
            usage=f"fairjudge {name} {_OPERANDS.get(name, 'SOURCE ')}[options]",
        )
        command.add_argument("--json", action="store_true", help="print one JSON document")
        if name == "predict":
            _add_predict_arguments(command)
            continue
        if name != "demo":
            help_text = Settings.model_fields["source"].description
            command.add_argument("source", metavar="SOURCE", help=help_text)
        if name == "inspect":
            text = "also write these settings as a task file to edit"
            command.add_argument("--write-task", metavar="FILE.yaml", help=text)
        section: Any = command
        for setting in list(Settings.model_fields)[1:]:
            if setting in _SECTIONS:
                section = command.add_argument_group(_SECTIONS[setting])
            default = DEMO.get(setting) if name == "demo" else None
            _add_setting(section, setting, default or Settings.model_fields[setting].default)
    return parser


def _add_predict_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("run_dir", metavar="RUN_DIR", help="the folder that a run wrote")
    command.add_argument("file", metavar="FILE", help="the rows; they need no label")
    command.add_argument("--out", metavar="FILE.csv", help="default: standard output")
    command.add_argument(
        "--workspace",
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="store scores here, so that a stopped job resumes (default: store nothing)",
    )
    section = command.add_argument_group("reading the file, and replacing the run's model")
    for setting in _PREDICT_SETTINGS:
        _add_setting(section, setting, None)


def _add_setting(section: Any, name: str, default: Any) -> None:
    """Values stay text and absent flags stay absent: `Settings` does all checking and defaults."""
    field = Settings.model_fields[name]
    options: dict[str, Any] = {"metavar": _PLACEHOLDERS.get(name, "N")}
    text = str(field.description)
    if field.annotation is bool:
        options = {"action": "store_true"}
    elif name in _REPEATED:
        options["action"] = "append"
    elif default not in (None, ()):
        shown = ",".join(default) if isinstance(default, tuple) else default
        text = f"{text.partition(' (default:')[0]} (default: {shown})"
    if get_origin(field.annotation) is Literal:
        options["metavar"] = "{" + ",".join(get_args(field.annotation)) + "}"
    section.add_argument(
        _flag(name), dest=name, default=argparse.SUPPRESS, help=text.replace("%", "%%"), **options
    )
