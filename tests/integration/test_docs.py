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
from fairjudge.documents import Result
from fairjudge.methods import METHODS
from fairjudge.settings import Options, Settings
from fairjudge.settings.declaring import flag_of, parse
from tests.support import ROOT, docs

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def commands_in(text):
    blocks = [block for language, block in docs.blocks_in(text) if language == "sh"]
    lines = [shlex.split(line, comments=True) for block in blocks for line in docs.lines_in(block)]
    return [words[1:] for words in lines if words[0] == "fairjudge"]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for command in commands_in(text):
        given = vars(build_parser().parse_args(command))
        assert given["command"] in COMMANDS
        if given["command"] == "predict":  # Its --out is no setting, and may be a database.
            del given["out"]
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


def test_every_key_of_a_result_is_documented():
    page = (ROOT / "docs/outputs.md").read_text()
    assert [key for key in Result.__annotations__ if f"`{key}`" not in page] == []


def test_the_map_of_the_code_names_only_files_that_exist():
    page = (ROOT / "docs/contributing.md").read_text()
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", page)
    homes = (ROOT, ROOT / "src/fairjudge")
    assert "flows/select.py" in paths
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []


def test_the_tutorial_has_the_commands_of_the_demo_and_the_readme():
    demo = "fit people.csv --label {label} --positive {positive} --group {group} --out {out.name}"
    tutorial = commands_in((ROOT / "docs/tutorial.md").read_text())
    assert tutorial[0] == demo.format_map(DEMO_SETTINGS).split()
    assert tutorial == commands_in((ROOT / "README.md").read_text())[:2]


def test_the_example_task_is_valid():
    assert parse(Settings, read_task(ROOT / "deployments/task.yaml")).schedule == "0 3 * * *"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    docs.start_in(tmp_path, monkeypatch)
    return docs.follow


def read(folder, file="result.json"):
    return json.loads(Path(folder, file).read_text())


def shows(page, number, printed):
    """Whether the page's block of output with this number was printed, however it is wrapped."""
    blocks = docs.blocks_in((ROOT / page).read_text())
    shown = [block for language, block in blocks if language == "text"][number]
    shown = shown.replace("HuggingFaceTB/SmolLM2-135M", docs.MODEL)
    return " ".join(shown.split()) in " ".join(printed.split())


def test_the_tutorial_and_then_the_guide_to_few_labels(follow, capsys):
    made = follow("docs/tutorial.md")
    assert shows("docs/tutorial.md", 1, capsys.readouterr().err)
    assert read("results")["confirmation"]["verdict"] == "met"
    assert list(made["answers"]["answer"]) == list(pd.read_csv("answers.csv")["answer"])
    assert len(made["answers"]) == 1000

    follow("docs/guides/few-labels.md")
    assert read("results")["cross_validation"] == {"folds": 5, "judged": 240, "picked": 0}


def test_the_guide_to_audits_shows_the_real_output(follow, capsys):
    follow("docs/guides/audit.md")
    assert shows("docs/guides/audit.md", 0, capsys.readouterr().out)
    columns = {line["column"] for line in read("hiring")["impact_ratios"]}
    assert columns == {"sex", "race", "sex & race"}
    assert read("swaps")["flips"]["columns"] == ["sex", "household"]


def test_the_guide_to_lending(follow, capsys):
    runpy.run_path(str(ROOT / "examples/loans.py"))
    made = follow("docs/guides/lending.md")
    printed = capsys.readouterr()
    assert shows("docs/guides/lending.md", 0, printed.err)
    assert printed.out.startswith("Within the gap limit of 0.05.")
    assert "The search for a less discriminatory" in Path("lending/report.html").read_text()

    # The refusal is worked out again from scorecard.csv alone.
    refused = made["refused"].rename(str.lower)
    scorecard = pd.read_csv("lending/scorecard.csv").fillna({"above": -1, "up_to": 1e9})
    points = {}
    for column, lines in scorecard.groupby("column"):
        value = refused[column]
        if isinstance(value, str):
            earned = lines[lines["value"] == value]
        else:
            earned = lines[(lines["above"] < value) & (value <= lines["up_to"])]
        points[column] = earned["points"].iloc[0]
    assert scorecard["points"][0] + sum(points.values()) == pytest.approx(refused["score"])
    assert refused["score"] <= read("lending")["threshold"]
    assert refused["reason_1"].lower().startswith(min(points, key=points.get))


def test_the_guide_to_your_own_prompt(follow):
    made = follow("docs/guides/own-prompt.md")
    assert made["paired"]["rows"] == made["ours"]["data"]["splits"]["test"]
    assert made["messages"][0]["content"].count("Income:") == 5
