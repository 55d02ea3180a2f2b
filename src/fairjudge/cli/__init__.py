"""The `fairjudge` command."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from fairjudge.cli._arguments import DEMO, build_parser
from fairjudge.errors import FairjudgeError, InputError
from fairjudge.settings import _parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 1 for any other failure."""
    options = vars(build_parser().parse_args(argv))
    try:
        _execute(options.pop("command"), options.pop("json"), options)
    except (FairjudgeError, OSError) as error:
        print(f"fairjudge: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nfairjudge: stopped. The same command continues from here.", file=sys.stderr)
        return 130
    return 0


def _execute(command: str, as_json: bool, options: dict[str, Any]) -> None:
    if command == "predict":
        from fairjudge.cli._predict import predict

        return predict(as_json, **options)
    extras = {"write_task": options.pop("write_task")} if command == "inspect" else {}
    values = DEMO | options if command == "demo" else options
    _parse(values)  # A bad flag should not wait for the slow imports below.

    from fairjudge import _api
    from fairjudge.cli import _display

    if command == "demo":
        print(_display.DEMO_NOTICE, file=sys.stderr)
    # Whatever a user's function or a library prints must stay out of the JSON.
    with redirect_stdout(sys.stderr):
        document = _api.inspect(**values, **extras) if command == "inspect" else _api.run(**values)
    if as_json:
        print(json.dumps(document, indent=2))
    elif command == "inspect":
        _display.show_inspection(document)
    else:
        _display.show_result(document, _display.DEMO_NOTICE if command == "demo" else None)
