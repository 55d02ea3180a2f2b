"""The docs name only commands, values and pages that exist."""

import re
import shlex
import shutil

import numpy as np
import pytest

from fairjudge.cli import main
from fairjudge.cli.arguments import COMMANDS, build_parser
from fairjudge.connectors.config.task_file import read_task
from fairjudge.methods.registry import METHODS
from fairjudge.settings import Options, Settings
from fairjudge.settings.parsing import parse
from tests.support import ROOT, scores

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(text):
    blocks = "".join(re.findall(r"```sh(.*?)```", text.replace("\\\n", ""), re.DOTALL))
    lines = re.findall(r"^fairjudge (.*)", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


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


def test_the_tutorial_runs_as_written_with_a_synthetic_model(tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text()
    shutil.copy(ROOT / re.search(r"cp (\S+)", text)[1], tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python(.*?)```", text, re.DOTALL)[1], {})
    text = text.replace("HuggingFaceTB/SmolLM2-135M", "python:benchmarks.synthetic:additive")
    assert [main(command) for command in commands_in(text)] == [0, 0, 0, 0]
    assert len((tmp_path / "answers.csv").read_text().splitlines()) == 5001


def test_every_command_and_method_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"`fairjudge {name}" not in text] == []
    assert [name for name in METHODS if f"`{name}`" not in text] == []


def test_the_example_task_is_valid():
    assert parse(Settings, read_task(ROOT / "deployments/task.yaml")).schedule == "0 3 * * *"


def test_the_page_on_what_you_already_have_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = scores.table(3000).rename(columns={"x": "score", "ok": "repaid"})
    frame["decision"] = np.where(frame["score"] + (frame["sex"] == "M") > 0.5, "yes", "no")
    frame.assign(month=np.arange(3000) // 1000).to_csv("loans.csv", index=False)
    text = (ROOT / "docs/existing.md").read_text().split("\n## Reference")[0]
    text = text.replace("HuggingFaceTB/SmolLM2-135M", scores.TASK["model"])
    made = {}
    exec("".join(re.findall(r"```python(.*?)```", text, re.DOTALL)), made)
    assert made["audit"]["confirmation"]["verdict"] == "not met"
    assert made["paired"]["rows"] == made["ours"]["data"]["splits"]["test"]
    assert made["messages"][0]["content"].count("Repaid:") == 5
