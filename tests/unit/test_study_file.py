"""From a study file to its cells, and the intervals that compare them."""

import numpy as np
import pytest
import yaml

from fairjudge import InputError
from fairjudge.connectors.config.study_file import Study, locate_study, read_study
from fairjudge.methods import METHODS
from fairjudge.verdicts.paired import RunAnswers, paired_differences


def read(folder, **lines):
    (folder / "s.yaml").write_text(yaml.safe_dump({"datasets": "adult", "models": "a"} | lines))
    return read_study(folder / "s.yaml", {})


def test_the_papers_study_has_the_papers_grid():
    assert len(read_study(locate_study("paper"), {}).parts[0].cells) == 4 * 4 * 8 * 2 * 3


def test_the_small_studies_cover_every_method():
    shipped = [read_study(locate_study(name), {}) for name in ("small", "rivals")]
    assert {cell.settings.method for study in shipped for cell in study.cells} == set(METHODS)


def test_batches_load_each_model_once(tmp_path):
    lines = {"datasets": ["adult", "compas"], "models": ["a", "b"], "methods": ["random", "judge"]}
    batches = read(tmp_path, **lines, seeds=[0, 1]).batches().values()
    assert [cells[0].model for cells in batches] == ["a"] * 4 + ["b"] * 4
    assert [[cell.method for cell in cells] for cells in batches] == [["random", "judge"]] * 8


def test_a_study_reaches_a_worker_with_the_same_cells(tmp_path):
    study = read(tmp_path, methods=[{"method": "judge", "grid": {"omega": [0.1, 0.2]}}], seeds=None)
    received = Study.model_validate_json(study.model_dump_json())
    assert [cell.key for cell in received.cells] == [cell.key for cell in study.cells]
    assert [cell.variant for cell in received.cells] == ["judge, omega=0.1", "judge, omega=0.2"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({}, "lists no methods"),
        ({"methods": []}, "methods is empty"),
        ({"method": ["judge"]}, "Did you mean methods"),
        ({"methods": ["judge"], "omega": 1}, "go under `settings`"),
        ({"methods": ["judge"], "settings": ["k"]}, "settings should hold lines"),
        ({"methods": ["jduge"]}, "--method is jduge"),
        ({"methods": ["judge"], "grid": {"omega": [0.5, 2]}}, "--omega is 2"),
        ({"methods": ["judge"], "grid": {"seed": [1]}}, "List it under seeds"),
        ({"methods": ["judge", {"method": "judge", "k": 2}]}, "its own `title`"),
        ({"methods": ["judge"], "plot": "lines"}, "exactly one setting"),
        ({"methods": ["judge"], "settings": {"defaults": "fit"}}, "must state its settings"),
    ],
)
def test_a_study_that_makes_no_sense(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **lines)


def test_a_paired_interval_on_accuracy_matches_the_textbooks():
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(2, size=(2, 2000))
    first = labels ^ (rng.random(2000) < 0.3)
    second = first ^ (rng.random(2000) < 0.1)
    runs = [RunAnswers(np.arange(2000), groups, labels, votes) for votes in (first, second)]
    gains = (first == labels).astype(int) - (second == labels)
    reach = 1.96 * gains.std() / np.sqrt(2000)
    mean, low, high = paired_differences([tuple(runs)])["accuracy"]
    assert mean == pytest.approx(gains.mean())
    assert (high - low) / 2 == pytest.approx(reach, rel=0.1)
    _, low, high = paired_differences([tuple(runs), (runs[0], runs[0]), tuple(runs)])["accuracy"]
    assert high - low > 3 * reach
