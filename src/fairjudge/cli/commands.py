"""What each command does. Imports are late, so that a bad flag does not wait for them."""

import io
import json
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import fairjudge
from fairjudge.addresses import place_of
from fairjudge.cli import demo
from fairjudge.connectors.orchestration.server_start import start_server_soon
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.settings import Options
from fairjudge.settings.audit import AuditOptions
from fairjudge.settings.declaring import parse

_RUN_A_FLOW = ("fit", "run", "audit", "study", "refresh")


def execute(command: str, as_json: bool, options: Record) -> int:
    """Run a command, print what it found, and return its exit status."""
    if command == "predict":
        from fairjudge.cli.predict import predict

        predict(as_json, **options)
        return 0
    if command == "audit":
        parse(AuditOptions, {name: value for name, value in options.items() if name != "source"})
    else:
        _checked(options)
    if command == "up":
        _up(as_json, options)
        return 0
    if command == "demo":
        demo.write_tables(demo.FOLDER)
        return execute(
            "fit", as_json, {"source": demo.FOLDER / "people.csv"} | demo.SETTINGS | options
        )
    if command in _RUN_A_FLOW and not (options.get("deployed") or options.get("dry_run")):
        start_server_soon()
    # Whatever a user's function or a library prints must stay out of the JSON.
    with redirect_stdout(sys.stderr):
        if command in _WITHOUT_A_PYTHON_FUNCTION:
            document, lines = _WITHOUT_A_PYTHON_FUNCTION[command](options)
        else:
            document = getattr(fairjudge, command)(**options)
            lines = [] if as_json else _describe(command, document)
    print(json.dumps(document, indent=2) if as_json else "\n".join(lines))
    return 1 if document.get("failed") else 0


def _checked(options: Record) -> Options:
    """Refuse a bad value at once, before the slow imports."""
    return parse(Options, {name: options[name] for name in options if name in Options.model_fields})


def _describe(command: str, document: Any) -> list[str]:
    """Word what the Python function of the command's name returned."""
    from fairjudge.report import survey, terminal

    match command:
        case "inspect":
            return terminal.describe_inspection(document)
        case "study" if "rows" in document:
            return terminal.describe_study(document)
        case "study":  # A dry run.
            return survey.describe_study_cost(document)
        case "refresh":
            lines = ["{name}: {decision}. {reason}".format_map(document)]
            if "out" in document:
                lines.append(f"The challenger's files are in {document['out']}")
            return lines
        case "status":
            return terminal.describe_status(document)
        case "promote":
            return ["{name}: version {version} is the champion.".format_map(document)]
        case "rollback":
            back = "{name}: back from version {previous} to {version}.".format_map(document)
            return [back, terminal.HOLD]
    return terminal.describe_result(document)


def _report(options: Record) -> tuple[Record, list[str]]:
    from fairjudge.connectors.store.privacy import as_closed_as
    from fairjudge.report.files import write_report_again

    folder = place_of(options["run_dir"])
    with as_closed_as([folder / "result.json"], [folder]):
        file = write_report_again(folder, redact=options["redact"])
    return {"report": str(file)}, [f"Wrote {file}"]


def _export(options: Record) -> tuple[Record, list[str]]:
    from fairjudge.export.query import scoring_query

    classifier = fairjudge.load(options["run_dir"], anyway=options["anyway"])
    query = scoring_query(classifier.saved, options["table"], options["sql"])
    classifier.warn_of_verdict()
    if isinstance(sys.__stdout__, io.TextIOWrapper):  # An escaped letter would be another value.
        sys.__stdout__.reconfigure(encoding="utf-8", newline="")
    return {"sql": query}, [query]


def _deploy(options: Record) -> tuple[Record, list[str]]:
    from fairjudge.operations.deploy import deploy

    task = options["task_file"] and Path(options["task_file"]).expanduser().resolve()
    overrides = {name: options[name] for name in options if name in Options.model_fields}
    deployed = deploy(task, overrides, options["pool_type"], options["image"])
    kinds = ("pools", "deployments", "automations")
    lines = [f"{kind.title()}: {', '.join(deployed[kind])}" for kind in kinds]
    if task:
        schedule = deployed["schedule"] or "none; add a `schedule` to the task file"
        lines.append(f"Schedule: {schedule}")
    if deployed["predict_schedule"]:
        lines.append(f"Schedule of predict: {deployed['predict_schedule']}")
    return deployed, lines


def _disk(options: Record) -> tuple[Record, list[str]]:
    from fairjudge.connectors.store.catalog import repair_paths
    from fairjudge.connectors.store.disk import FREEABLE, KINDS, free, usage
    from fairjudge.connectors.store.paths import WorkspacePaths
    from fairjudge.connectors.store.workspace import Workspace

    root = _checked(options).workspace
    if unknown := set(options["free"]) - set(FREEABLE):
        raise InputError(f"--free is {min(unknown)}, but should be one of {', '.join(FREEABLE)}.")
    if not WorkspacePaths(root).format_file.exists():
        raise InputError(f"{root} is not a workspace. Name one with --workspace.")
    workspace = Workspace(root)
    freed = free(workspace, options["free"]) if options["free"] else 0
    with suppress(OSError):  # On a full disk, showing the space matters more.
        repair_paths(workspace)
    sizes = usage(workspace)
    lines = [f"{size / 1e6:>10,.1f} MB  {kind:<10}  {KINDS[kind]}" for kind, size in sizes.items()]
    closing = (
        f"Freed {freed / 1e6:,.1f} MB." if options["free"] else "Remove a kind with --free KIND."
    )
    return {"workspace": str(root), "bytes": sizes, "freed": freed}, [str(root), *lines, closing]


def _up(as_json: bool, options: Record) -> None:
    if options["gpu_workers"] < 0:
        raise InputError("--gpu-workers cannot be negative. Give 0 for none.")
    from fairjudge.operations.up import up

    def ready(addresses: dict[str, str]) -> None:
        text = (
            "Prefect  {prefect}\nMLflow   {mlflow}\nIn another terminal: export PREFECT_API_URL={api}\n"
            "Ctrl-C stops everything."
        )
        print(json.dumps(addresses) if as_json else text.format(**addresses), flush=True)

    workspace = _checked(options).workspace
    up(workspace, options["port"], options["mlflow_port"], options["gpu_workers"], ready)


_WITHOUT_A_PYTHON_FUNCTION = {
    "export": _export,
    "report": _report,
    "deploy": _deploy,
    "disk": _disk,
}
