"""The docs name only what exists, and their commands work. tests/slow has the production guide."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest

from fairjudge.cli.arguments import COMMANDS, build_parser
from fairjudge.cli.demo import SETTINGS as DEMO_SETTINGS
from fairjudge.connectors.config.task_file import read_task
from fairjudge.methods import METHODS
from fairjudge.settings import Options, Settings
from fairjudge.settings.parsing import flag_of, parse
from tests.support import ROOT, docs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands_in(text):
    blocks = [block for language, block in docs.blocks_in(text) if language == "sh"]
    lines = [shlex.split(line, comments=True) for block in blocks for line in docs.lines_in(block)]
    return [words[1:] for words in lines if words[0] == "fairjudge"]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for command in commands_in(text):
        given = vars(build_parser().parse_args(command))
        assert given["command"] in COMMANDS
        values = {name: given[name] for name in Options.model_fields if given.get(name) is not None}
        assert parse(Options, values).model_fields_set == set(values)


def test_every_command_and_method_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"`fairjudge {name}" not in text] == []
    assert [name for name in METHODS if f"`{name}`" not in text] == []


def test_the_page_of_flags_is_current_and_whole():
    page = (ROOT / "docs/flags.md").read_text()
    assert page == runpy.run_path(str(ROOT / "docs/flags.py"))["page"]()
    assert [name for name in Options.model_fields if f"| `{flag_of(name)}" not in page] == []


def test_the_example_task_is_valid():
    assert parse(Settings, read_task(ROOT / "deployments/task.yaml")).schedule == "0 3 * * *"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("reader")


@pytest.fixture
def follow(workspace, monkeypatch):
    docs.start_in(workspace, monkeypatch)
    return docs.follow


def read(folder, file="result.json"):
    return json.loads(Path(folder, file).read_text())


def test_the_tutorial_starts_as_the_demo_does_and_answers_new_rows(follow):
    demo = "fit people.csv --label {label} --positive {positive} --group {group} --out {out.name}"
    demo = demo.format_map(DEMO_SETTINGS)
    assert commands_in((ROOT / "docs/tutorial.md").read_text())[0] == demo.split()
    made = follow("docs/tutorial.md")
    assert read("results")["confirmation"]["verdict"] == "met"
    assert list(made["answers"]["answer"]) == list(pd.read_csv("answers.csv")["answer"])
    assert len(made["answers"]) == 1000


def test_the_guide_to_few_labels(follow, tmp_path, monkeypatch):
    docs.start_in(tmp_path, monkeypatch)  # The workspace would remember its picked rows.
    follow("docs/guides/few-labels.md")
    assert read("results")["cross_validation"] == {"folds": 5, "judged": 90, "picked": 30}


def test_the_guide_to_audits_shows_the_real_output(follow, capsys):
    follow("docs/guides/audit.md")
    [_, (_, shown), *_] = docs.blocks_in((ROOT / "docs/guides/audit.md").read_text())
    assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())
    columns = {line["column"] for line in read("hiring")["impact_ratios"]}
    assert columns == {"sex", "race", "sex & race"}
    assert read("swaps")["flips"]["columns"] == ["sex", "household"]


def test_the_guide_to_your_own_prompt(follow):
    made = follow("docs/guides/own-prompt.md")
    assert made["paired"]["rows"] == made["ours"]["data"]["splits"]["test"]
    assert made["messages"][0]["content"].count("Income:") == 5
