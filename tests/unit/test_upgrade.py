"""What earlier releases stored becomes what this one stores, and nothing in it changes."""

import json
import tarfile
from pathlib import Path

import pytest

from fairjudge import InputError
from fairjudge.documents import Audit, Result
from fairjudge.model.file import SavedClassifier
from fairjudge.upgrade import upgraded_result
from tests.support import saved

ARCHIVES = sorted((Path(__file__).parents[1] / "released").glob("*.tar.gz"))


def files_in(archive, pattern):
    with tarfile.open(archive) as packed:
        members = [member for member in packed if Path(member.name).match(pattern)]
        return [packed.extractfile(member).read() for member in members]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_result_gets_every_key_and_keeps_its_values(archive):
    results = [json.loads(content) for content in files_in(archive, "runs/*/result.json")]
    assert results
    for stored in results:
        result = upgraded_result(stored)
        shape = Audit if "limit_broken" in stored else Result
        assert shape.__required_keys__ <= result.keys()
        assert result["data"].items() >= stored["data"].items()
        assert result["data"]["notices"] == []
        assert result["metrics"] == stored["metrics"]
        assert upgraded_result(result) == result


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_classifier_saved_again_is_the_same_in_the_present_format(archive, tmp_path):
    contents = files_in(archive, "runs/*/classifier.json")
    assert contents
    for content in contents:
        (tmp_path / "classifier.json").write_bytes(content)
        classifier = SavedClassifier.read(tmp_path)
        classifier.write(tmp_path)
        assert json.loads((tmp_path / "classifier.json").read_text())["format"] == 3
        assert SavedClassifier.read(tmp_path) == classifier
        assert set(classifier.needed_columns) <= classifier.columns.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "Upgrade fairjudge"),
        ({"format": 2}, "damaged"),
        ({"format": "one"}, "damaged"),
        ({"label_words": []}, "damaged"),
        ({"row": None}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    file = saved.with_prompt(tmp_path) / "classifier.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        SavedClassifier.read(tmp_path)
