"""The command line's flags, made from the fields of `Settings`."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal, get_args, get_origin

from fairjudge.settings import Settings
from fairjudge.settings.parsing import flag_of

DEMO: dict[str, Any] = {
    "source": "adult",
    "model": "HuggingFaceTB/SmolLM2-135M",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "template": "compact",
    "method": "judge-plus",
    "max_gap": 0.1,
    "budget": 1500,
    "search": "fast",
    "k": 3,
    "jury_size": 8,
    "candidates": 40,
    "max_train_rows": 1000,
    "max_validation_rows": 300,
    "max_test_rows": 300,
    "compare": "judge,random",
    "flip_rows": 40,
}

_PLACEHOLDERS = {
    **dict.fromkeys(["label", "group", "split_column", "feature", "drop"], "COL"),
    **dict.fromkeys(["model", "embedder", "fairicl_model"], "M"),
    **dict.fromkeys(["workspace", "out"], "DIR"),
    **dict.fromkeys(["missing", "label_words", "compare", "fairicl_proxies"], "A,B"),
    **dict.fromkeys(["tune_omegas", "tune_jury_sizes"], "A,B"),
    **dict.fromkeys(
        ["omega", "max_gap", "confidence", "max_shrink", "fcg_alpha", "fcg_floor"], "X"
    ),
    **dict.fromkeys(["fairicl_share", "fairicl_learning_rate"], "X"),
    **dict.fromkeys(["table", "name", "method", "encoding"], "NAME"),
    **dict.fromkeys(["instruction", "instruct_text"], "TEXT"),
    "privileged": "GROUP",
    "schedule": "CRON",
    "data": "PATH",
    "positive": "VALUE",
    "bins": "COL=A,B",
    "decode": "COL=CODE:WORD,...",
    "rename": "COL=NAME",
    "revision": "REV",
    "base_url": "URL",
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
    "max_gap": "a limit on the gap",
    "privileged": "baselines",
    "name": "running unattended",
    "compare": "results",
}
_PREDICT_SETTINGS = (
    *("table", "encoding", "decimal", "model", "revision", "device", "dtype"),
    *("base_url", "server", "concurrency", "max_calls"),
)

_STUDY_SETTINGS = ("workspace", "device", "dtype", "worker_wait")


def _add_deployed(command: argparse.ArgumentParser) -> None:
    text = "hand the job to the work pools at PREFECT_API_URL, and wait for it"
    command.add_argument("--deployed", action="store_true", help=text)


def _add_settings(command: argparse.ArgumentParser, preset: dict[str, Any]) -> None:
    section: Any = command
    for name, field in list(Settings.model_fields.items())[1:]:
        if name in _SECTIONS:
            section = command.add_argument_group(_SECTIONS[name])
        _add_setting(section, name, preset.get(name, field.default))


def _add_some(command: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        _add_setting(command, name, Settings.model_fields[name].default)


def _demo(command: argparse.ArgumentParser) -> None:
    _add_settings(command, DEMO)


def _inspect(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "source", metavar="SOURCE", help=Settings.model_fields["source"].description
    )
    text = "also write these settings as a task file to edit"
    command.add_argument("--write-task", metavar="FILE.yaml", help=text)
    _add_settings(command, {})


def _run(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "source", metavar="SOURCE", help=Settings.model_fields["source"].description
    )
    _add_deployed(command)
    _add_settings(command, {})


def _study(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file", metavar="STUDY.yaml", help="a study file, or paper, small or rivals"
    )
    command.add_argument("--dry-run", action="store_true", help="check it and print its cost")
    _add_deployed(command)
    text = "where the tables and plots go (default: WORKSPACE/studies/NAME)"
    command.add_argument("--out", metavar="DIR", default=argparse.SUPPRESS, help=text)
    _add_some(command, *_STUDY_SETTINGS)


def _predict(command: argparse.ArgumentParser) -> None:
    command.add_argument("run_dir", metavar="RUN_DIR", help="the folder that a run wrote")
    command.add_argument("file", metavar="FILE", help="the rows; they need no label")
    command.add_argument("--out", metavar="FILE.csv", help="default: standard output")
    text = "store scores here, so that a stopped job resumes (default: store nothing)"
    command.add_argument("--workspace", metavar="DIR", default=argparse.SUPPRESS, help=text)
    section = command.add_argument_group("reading the file, and replacing the run's model")
    for setting in _PREDICT_SETTINGS:
        _add_setting(section, setting, None)


def _refresh(command: argparse.ArgumentParser) -> None:
    command.add_argument("task_file", metavar="TASK.yaml", help="a task file")
    _add_some(command, "workspace", "max_shrink")


def _up(command: argparse.ArgumentParser) -> None:
    for flag, default, text in (
        ("--port", 4200, "Prefect's port"),
        ("--mlflow-port", 5000, "MLflow's port"),
        ("--gpu-workers", 1, "workers of the GPU pool; several get one GPU each"),
    ):
        command.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{text} (default: {default})"
        )
    _add_some(command, "workspace")


def _deploy(command: argparse.ArgumentParser) -> None:
    command.add_argument("task_file", metavar="TASK.yaml", nargs="?", help="a task to refresh")
    _add_some(command, "workspace")


def _disk(command: argparse.ArgumentParser) -> None:
    text = "remove leftovers, embeddings, scores, downloads or logs; may be repeated"
    command.add_argument("--free", metavar="KIND", action="append", default=[], help=text)
    _add_some(command, "workspace")


# Each command's operands, summary, example and flags.
COMMANDS: dict[str, tuple[str, str, str, Callable[[argparse.ArgumentParser], None]]] = {
    "demo": ("", "a scaled-down run on the bundled Adult rows, sized for a laptop", "", _demo),
    "inspect": (
        "SOURCE ",
        "show what was read, a sample prompt, and what a run would cost; loads no weights",
        "adult --model HuggingFaceTB/SmolLM2-135M",
        _inspect,
    ),
    "run": (
        "SOURCE ",
        "choose demonstrations, evaluate them and record the run",
        "loans.xlsx --label approved --positive yes --group sex --model MODEL",
        _run,
    ),
    "predict": (
        "RUN_DIR FILE ",
        "apply a run's prompt to new rows",
        "results new.csv --out answers.csv",
        _predict,
    ),
    "study": (
        "STUDY.yaml ",
        "run data sets × models × methods × settings × seeds",
        "paper --dry-run",
        _study,
    ),
    "up": ("", "start Prefect, MLflow's UI and a worker for each pool, on loopback", "", _up),
    "deploy": (
        "[TASK.yaml] ",
        "register pools, deployments and a task's refresh schedule",
        "loans.yaml",
        _deploy,
    ),
    "refresh": (
        "TASK.yaml ",
        "rerun a task if its data has changed, and promote a better prompt",
        "loans.yaml",
        _refresh,
    ),
    "disk": (
        "",
        "show a workspace's disk space, and free what can be made again",
        "--free leftovers",
        _disk,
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
    for name, (operands, summary, example, add_flags) in COMMANDS.items():
        # Abbreviations are off, because a later flag could make one ambiguous.
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: fairjudge {name} {example}",
            allow_abbrev=False,
            usage=f"fairjudge {name} {operands}[options]",
        )
        command.add_argument("--json", action="store_true", help="print one JSON document")
        add_flags(command)
    return parser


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
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text = f"{text.partition(' (default:')[0]} (default: {shown})"
    if name == "method":
        text = f"{text}: {', '.join(get_args(field.annotation))}"
    elif get_origin(field.annotation) is Literal:
        options["metavar"] = "{" + ",".join(get_args(field.annotation)) + "}"
    section.add_argument(
        flag_of(name), dest=name, default=argparse.SUPPRESS, help=text.replace("%", "%%"), **options
    )
