"""The docs name only commands, flags and pages that exist."""

import re
import shlex

import pytest

from fairjudge.cli.arguments import COMMANDS, build_parser
from fairjudge.connectors.config.task_file import read_task
from fairjudge.methods.registry import METHODS
from fairjudge.settings import Settings
from fairjudge.settings.parsing import parse
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text().replace("\\\n", "")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for command in re.findall(
        r"^fairjudge (.*)", "".join(re.findall(r"```sh(.*?)```", text, re.DOTALL)), re.MULTILINE
    ):
        assert build_parser().parse_args(shlex.split(command, comments=True)).command in COMMANDS


def test_every_command_and_method_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"`fairjudge {name}" not in text] == []
    assert [name for name in METHODS if f"`{name}`" not in text] == []


def test_the_example_task_is_valid():
    assert parse(Settings, read_task(ROOT / "deployments/task.yaml")).schedule == "0 3 * * *"
