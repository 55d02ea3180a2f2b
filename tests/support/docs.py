"""Follow a page of the docs as its reader would, with a synthetic model in place of the real ones."""

import re
import runpy
import shlex
from pathlib import Path

from fairjudge.cli import main
from fairjudge.fitting import defaults
from tests.support import ROOT

MODEL = "python:tests.support.docs:model"
_STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M": MODEL,
    "sentence-transformers/all-MiniLM-L6-v2": "python:benchmarks.synthetic:embed",
}
# `.ci/run` calls the Makefile. A test of its own follows the demo's recipe.
_SETUP = re.compile(r"make (install|demo|test)\b|\. \.venv/|mkdir |python \S*examples/\w+\.py")


def model(prompts, labels):
    rows = [prompt.rsplit("\n", 1)[-1] for prompt in prompts]
    signs = ("Exec-managerial", "Prof-specialty", "Bachelors", "Masters", "Married-civ")
    return [[0, sum(sign in row for sign in signs) - 0.5] for row in rows]


def start_in(folder, monkeypatch):
    """With the tutorial's tables."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(defaults, "_SMALL_MODEL", MODEL)
    monkeypatch.setattr(defaults, "_LARGE_MODEL", MODEL)
    runpy.run_path(str(ROOT / "examples/people.py"))


def blocks_in(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def lines_in(block):
    """A shell's commands. One may go on after a backslash, or on indented lines."""
    return re.sub(r"\\?\n +", " ", block).splitlines()


def run_fairjudge(line):
    program, *command = shlex.split(line, comments=True)
    assert program == "fairjudge"
    assert main(command) == 0, line


def follow(page, run=run_fairjudge, replacing=None):
    """`run` gets each command. Returns the names that the page's Python defines.

    `replacing` maps parts of the page to cheaper ones.
    """
    text = (ROOT / page).read_text()
    for real, stand_in in (_STAND_INS | (replacing or {})).items():
        text = text.replace(real, stand_in)
    files = iter(re.findall(r"Save this as `(.*?)`", text))
    names = {}
    for language, block in blocks_in(text):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path(next(files)).write_text(block)
        elif language == "sh":
            for line in lines_in(block):
                if not _SETUP.match(line):
                    run(line)
    return names
