"""Write flags.md from the command line's own definitions: `python docs/flags.py`."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from fairjudge.cli.arguments import COMMANDS, build_parser
from fairjudge.settings import Options

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """# Flags

<!-- `python docs/flags.py` writes this page. Edit the settings, and not the page. -->

`fit`, `run`, `inspect` and `demo` take every setting below. A setting is also a key of a task file
and a keyword in Python, with `_` in place of `-`. The defaults are those of `run`, and `fit`
[has its own](blend.md#what-fit-chooses). The [other commands](#each-commands-own-flags) come last.
"""


def _usage(flag: argparse.Action) -> str:
    usage = " ".join(filter(None, [flag.option_strings[0], flag.metavar and str(flag.metavar)]))
    meaning = str(flag.help).replace("%%", "%").replace("$", r"\$")
    return f"| `{usage}` | {meaning} |"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _settings(run: argparse.ArgumentParser) -> list[str]:
    """Return a heading and a table for each section. The baselines share one."""
    sections = defaultdict(list)
    for group in run._action_groups:
        title = group.title.capitalize()
        if title.startswith("Only for the baseline"):
            title = "Only for the baselines"
        for flag in group._group_actions:
            if flag.dest in Options.model_fields:
                sections[title].append(_usage(flag))
    return [
        "\n".join([f"## {title}\n", "| Flag | Meaning |", "|---|---|", *rows, ""])
        for title, rows in sections.items()
    ]


def _commands(parsers: Mapping[str, argparse.ArgumentParser]) -> list[str]:
    """Return a table of the flags that are no settings, and the settings that each command takes."""
    commands_of_flag = defaultdict(list)
    commands_of_settings = defaultdict(list)
    for name, command in COMMANDS.items():
        settings = []
        for flag in parsers[name]._actions:
            if flag.dest in Options.model_fields and flag.option_strings:
                settings.append(flag.option_strings[0])
            elif flag.option_strings and flag.dest not in ("help", "help_all", "json"):
                commands_of_flag[_usage(flag)].append(name)
        if settings and command.preset is None:
            commands_of_settings[_listed(settings)].append(name)
    table = ["| Command | Flag | Meaning |", "|---|---|---|"]
    table += [f"| {_listed(names)} {row}" for row, names in commands_of_flag.items()]
    taken = [f"- {_listed(names)}: {flags}" for flags, names in commands_of_settings.items()]
    return [
        "## Each command's own flags\n",
        "\n".join([*table, ""]),
        "These commands take only some of the settings:\n",
        "\n".join([*taken, ""]),
    ]


def page() -> str:
    actions = build_parser(show_all=True)._actions
    [parsers] = [action.choices for action in actions if action.dest == "command"]
    return "\n".join([_OPENING, *_settings(parsers["run"]), *_commands(parsers)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
