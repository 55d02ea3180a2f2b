"""The commands, and the flags that each takes. Most flags are made from the settings' fields."""

import argparse
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Literal, NamedTuple, get_args, get_origin

from fairjudge.cli import demo
from fairjudge.settings import FIT_DEFAULTS, Options, Settings
from fairjudge.settings.audit import AskingSettings, AuditOptions
from fairjudge.settings.declaring import Role, Section, flag_of
from fairjudge.settings.methods import BaselineSettings

Argument = tuple[str, dict[str, Any]]
"""What argparse's `add_argument` takes."""


def _argument(name: str, metavar: str | None, text: str | None, **options: Any) -> Argument:
    return name, {"metavar": metavar, "help": text, **options}


def _switch(name: str, text: str) -> Argument:
    return name, {"action": "store_true", "help": text}


def _number(name: str, default: int, text: str) -> Argument:
    return _argument(name, "N", f"{text} (default: {default})", type=int, default=default)


class Command(NamedTuple):
    summary: str
    example: str = ""
    arguments: Sequence[Argument] = ()
    settings: Sequence[str] = ()
    """The settings that it takes, unless it takes them all."""
    preset: Mapping[str, Any] | None = None
    """For a command that takes every setting: those whose defaults it replaces."""
    short_help: Role = Role.IN_RUN_HELP


_SOURCE = _argument("source", "SOURCE", Settings.model_fields["source"].description)
_RUN_DIR = _argument("run_dir", "RUN_DIR", "the folder that a run wrote")
_TASK = _argument("task_file", "TASK.yaml", "a task file")
_DEPLOYED = _switch(
    "--deployed", "hand the job to the work pools at PREFECT_API_URL, and wait for it"
)
_FOR_THE_RECORD = (
    _argument("--reason", "TEXT", "why, for the record"),
    _argument("--by", "NAME", "who, for the record (default: your login)"),
)
_FIT_PRESET = FIT_DEFAULTS | dict.fromkeys(
    ["model", "embedder", "dtype", "k", "budget"], "chosen by fit"
)

COMMANDS = {
    "fit": Command(
        "make the best fair classifier that a table's labels allow; most may be empty",
        "reviews.csv --label recommended --group age_band --out results",
        [_SOURCE, _DEPLOYED],
        preset=_FIT_PRESET,
        short_help=Role.IN_FIT_HELP,
    ),
    "demo": Command(
        f"write census tables into the folder {demo.FOLDER}, and fit to 60 labels there",
        preset=_FIT_PRESET | demo.SETTINGS,
        short_help=Role.IN_FIT_HELP,
    ),
    "inspect": Command(
        "show what was read, a sample prompt, and what a run would cost; loads no weights",
        "adult --model HuggingFaceTB/SmolLM2-135M",
        [
            _SOURCE,
            _argument(
                "--write-task", "FILE.yaml", "also write these settings as a task file to edit"
            ),
        ],
        preset={},
    ),
    "run": Command(
        "choose demonstrations, evaluate them and record the run",
        "loans.xlsx --label approved --positive yes --group sex --model MODEL",
        [_SOURCE, _DEPLOYED],
        preset={},
    ),
    "audit": Command(
        "measure the answers or scores of any system, or swap-test a classifier or a prompt",
        "answers.csv --prediction decision --group sex --label repaid --max-gap 0.05",
        [_argument("source", "FILE", "a table of answers, or a task file")],
    ),
    "predict": Command(
        "answer new rows with a run's classifier, or with a task's champion",
        "results new.csv --out answers.csv",
        [
            _argument("run_dir", "RUN_DIR", "the folder that a run wrote, or a task file"),
            _argument(
                "file",
                "FILE",
                "the rows, or their address; they need no label (default: a task's own)",
                nargs="?",
            ),
            _argument(
                "--out",
                "PLACE",
                "a .csv or .parquet file to write, or a folder or a table to add the new rows to, "
                "as in sqlite:///bank.sqlite?table=decisions (default: standard output)",
            ),
            _number("--reasons", 0, "add this many main reasons for each answer, in words"),
            _switch(
                "--anyway",
                "answer even if the classifier gives everyone one answer, is no better than a "
                "guess, its model has changed, or a task's rows look broken",
            ),
            _switch("--deployed", "split the rows among the GPU pool's workers at PREFECT_API_URL"),
        ],
    ),
    "export": Command(
        "print a scorecard as one SQL query, which answers a table's rows inside its database",
        "results --sql postgres --table applications",
        [
            _RUN_DIR,
            _argument(
                "--sql", None, "the dialect", choices=["duckdb", "postgres", "spark"], required=True
            ),
            _argument(
                "--table", "NAME", "the table or view, as NAME or SCHEMA.NAME", required=True
            ),
            _switch("--anyway", "export it even if it gives everyone one answer or only guesses"),
        ],
    ),
    "report": Command(
        "write a finished run's report again",
        "results --redact",
        [
            _RUN_DIR,
            _switch(
                "--redact",
                "write report-redacted.html, which holds no real row, and leave report.html alone",
            ),
        ],
    ),
    "study": Command(
        "run data sets × models × methods × settings × seeds",
        "paper --dry-run",
        [
            _argument("file", "STUDY.yaml", "a study file, or the name of a shipped one"),
            _switch("--dry-run", "check it and print its cost"),
            _DEPLOYED,
            _argument(
                "--out",
                "DIR",
                "where the tables and plots go (default: WORKSPACE/studies/NAME)",
                default=argparse.SUPPRESS,
            ),
        ],
        ["workspace", "device", "dtype", "worker_wait"],
    ),
    "up": Command(
        "start Prefect, MLflow's UI and a worker for each pool, on loopback",
        "",
        [
            _number("--port", 4200, "Prefect's port"),
            _number("--mlflow-port", 5000, "MLflow's port"),
            _number("--gpu-workers", 1, "workers of the GPU pool; several get one GPU each"),
        ],
        ["workspace"],
    ),
    "deploy": Command(
        "register pools, deployments and a task's schedule",
        "loans.yaml",
        [
            _argument("task_file", "TASK.yaml", "a task to refresh, score or audit", nargs="?"),
            _argument(
                "--pool-type",
                None,
                "the kind of the work pools, if they are new (default: process)",
                choices=["process", "docker", "kubernetes"],
            ),
            _argument("--image", "NAME", "what jobs run in, on Docker or Kubernetes"),
        ],
        ["workspace"],
    ),
    "refresh": Command(
        "rerun a task if its data has changed, and promote a better prompt",
        "loans.yaml",
        [_TASK],
        ["workspace", "max_shrink"],
    ),
    "status": Command(
        "show a task's champion, its versions, its last refresh and its batches",
        "loans.yaml",
        [_TASK],
        ["workspace"],
    ),
    "promote": Command(
        "make a version the champion, and let refreshes promote again",
        'loans.yaml 3 --reason "signed off by risk"',
        [
            _TASK,
            _argument("version", "VERSION", "as `status` lists it", type=int),
            *_FOR_THE_RECORD,
        ],
        ["workspace"],
    ),
    "rollback": Command(
        "go back to the champion before; no refresh promotes until the next promote",
        'loans.yaml --reason "too many complaints"',
        [_TASK, *_FOR_THE_RECORD],
        ["workspace"],
    ),
    "disk": Command(
        "show a workspace's disk space, and free what can be made again",
        "--free leftovers",
        [
            _argument(
                "--free",
                "KIND",
                "remove leftovers, embeddings, scores, downloads or logs; may be repeated",
                action="append",
                default=[],
            )
        ],
        ["workspace"],
    ),
}


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        build_parser(show_all=True).parse_args([self.const, "--help"])


def build_parser(*, show_all: bool = False) -> argparse.ArgumentParser:
    """Make the parser. It always takes every flag, and with `show_all` its help lists them all."""
    parser = argparse.ArgumentParser(
        prog="fairjudge",
        description="Make a classifier from a few labels that keeps the gap between groups within a "
        "limit. Start with `fairjudge demo`.",
    )
    parser.add_argument("--version", action="version", version=f"fairjudge {version('fairjudge')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        operands = [
            f"[{options['metavar']}]" if "nargs" in options else options["metavar"]
            for argument, options in command.arguments
            if not argument.startswith("-")
        ]
        subparser = subparsers.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary}\n\nexample: fairjudge {name} {command.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # A later flag could make an abbreviation ambiguous.
            usage=" ".join(["fairjudge", name, *operands, "[options]"]),
        )
        subparser.add_argument(
            "--help-all",
            action=_HelpAll,
            nargs=0,
            const=name,
            default=argparse.SUPPRESS,
            help=argparse.SUPPRESS if command.preset is None else "show every flag and exit",
        )
        subparser.add_argument("--json", action="store_true", help="print one JSON document")
        for argument, options in command.arguments:
            action = subparser.add_argument(argument, **options)
            if action.nargs == "?":  # It stays optional, and may then also come after a flag.
                action.nargs = None
        for setting in command.settings:
            _add_setting(subparser, setting)
        if command.preset is not None:
            _add_all_settings(subparser, command.preset, None if show_all else command.short_help)
    _add_audit_settings(subparsers.choices["audit"])
    _add_predict_settings(subparsers.choices["predict"])
    return parser


def _add_all_settings(
    parser: argparse.ArgumentParser, preset: Mapping[str, Any], listed: Role | None
) -> None:
    """Take all settings. The help has those with the role `listed`, or else all, by subject."""
    groups: dict[str, Any] = {}
    for name in sorted(Options.model_fields, key=BaselineSettings.model_fields.__contains__):
        section = next(base for base in Options.__mro__ if name in base.__annotations__)
        heading = "the usual settings" if listed else str(section.__doc__).removesuffix(".").lower()
        if heading not in groups:
            groups[heading] = parser.add_argument_group(heading)
        flag = _add_setting(groups[heading], name, preset)
        if listed and listed not in Options.declared(name).roles:
            flag.help = argparse.SUPPRESS


def _add_audit_settings(parser: argparse.ArgumentParser) -> None:
    reworded = {
        "label": "the column of the past labels, if there are any",
        "max_gap": "the largest acceptable gap",
        "prompt": "a file with a prompt that answers the rows, in which {{row}} stands for one",
    }
    asking = parser.add_argument_group("asking a classifier or a prompt, and the swap test")
    for name in sorted(AuditOptions.model_fields, key=Settings.model_fields.__contains__):
        if name not in ("split_column", "schedule"):
            group = asking if name in AskingSettings.model_fields else parser
            flag = _add_setting(group, name, kind=AuditOptions)
            flag.help = reworded.get(name, flag.help)


def _add_predict_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file, and replacing the run's model")
    for name in Settings.names(Role.AT_LOAD):
        flag = _add_setting(group, name, {name: None})
        if name == "workspace":
            flag.help = "keep scores and answers here (default: beside --out, until it is done)"


def _add_setting(
    group: Any, name: str, preset: Mapping[str, Any] = {}, kind: type[Section] = Options
) -> argparse.Action:
    """Add a flag whose value stays text, or absent: `Settings` does all checking and defaults.

    `preset` has the defaults to show in place of the settings' own. None shows none.
    """
    field = kind.model_fields[name]
    roles, metavar, unset = kind.declared(name)
    options: dict[str, Any] = {"metavar": metavar}
    if field.annotation is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif Role.REPEATED in roles:
        options["action"] = "append"
    elif get_origin(field.annotation) is Literal:
        options["metavar"] = "{" + ",".join(get_args(field.annotation)) + "}"
    text = str(field.description)
    default = preset.get(name, unset or field.default)
    if default is not None and default is not False and default not in ((), {}):
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text += f" (default: {shown})"
    action: argparse.Action = group.add_argument(
        flag_of(name), dest=name, default=argparse.SUPPRESS, help=text.replace("%", "%%"), **options
    )
    return action
