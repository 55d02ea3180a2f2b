"""A `python:` model runs the code that its revision names."""

import os
import sys

import pytest

from fairjudge.connectors.models.sources import import_function


@pytest.fixture
def opened():
    yield lambda folder: import_function("python:own_model:score", "--model", [str(folder)])
    sys.modules.pop("own_model", None)


def save(folder, answer):
    folder.mkdir(exist_ok=True)
    (folder / "own_model.py").write_text(f"def score():\n    return {answer}\n")
    os.utime(folder / "own_model.py", (1, 1))


def test_an_edit_takes_effect_within_one_process(tmp_path, opened):
    save(tmp_path, 1)
    first = opened(tmp_path)
    assert opened(tmp_path).function is first.function
    save(tmp_path, 2)
    second = opened(tmp_path)
    assert first() == 1
    assert second() == 2
    assert first.revision != second.revision


def test_two_tasks_each_get_the_module_beside_them(tmp_path, opened):
    for answer in (1, 2):
        save(tmp_path / str(answer), answer)
    assert [opened(tmp_path / name)() for name in "121"] == [1, 2, 1]
