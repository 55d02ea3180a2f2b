"""Task files, as fairjudge writes them and as people type them."""

import json

import pytest

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from fairjudge.cli.arguments import build_parser
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.tracking.runs import metric_part
from tests.support import loans


def test_a_written_task_file_gives_the_same_job_from_anywhere(tmp_path, monkeypatch, capsys):
    def look(*arguments):
        assert main(["inspect", *arguments, "--json", "--workspace", str(tmp_path / "w")]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    loans.write_csv(tmp_path / "loans.csv", loans.table())
    flags = "--label approved --positive yes --group sex --group age --bins age=50 --drop note"
    flags += " --decode zip=02100:centre,02101:docks --rename rate=APR --label-words no,yes"
    direct = look("loans.csv", *flags.split(), "--write-task", "task.yaml")
    assert main(["inspect", "loans.csv", *flags.split(), "--write-task", "task.yaml"]) == 2
    monkeypatch.chdir("/")
    assert look(str(tmp_path / "task.yaml")) == direct
    assert look(str(tmp_path / "task.yaml"), "--label-words", "0,1")["label_words"] == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: loans.csv\nlabel: approved\npositive: yes\ngroup: sex\nmodel:\n", None),
        ("label: approved", "names no data"),
        ("source: adult\nk: 1\nk: 2", "k is given twice"),
        ("source: [", "Cannot read the task file"),
        ("source: adult\nomgea: 1", "Did you mean omega"),
    ],
)
def test_task_files_typed_by_a_person(tmp_path, text, message):
    loans.write_csv(tmp_path / "loans.csv", loans.table())
    (tmp_path / "task.yaml").write_text(text)
    if message is None:
        assert fairjudge.inspect(tmp_path / "task.yaml", workspace=tmp_path)["labels"] == [
            "no",
            "yes",
        ]
    else:
        with pytest.raises(InputError, match=message):
            fairjudge.inspect(tmp_path / "task.yaml", workspace=tmp_path)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("max_gap:", "max_gap is empty"),
        ("max-gap: 0.1\nmax_gap: 0.2", "max_gap is given twice"),
        ("k: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        (
            "k:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("schedule: 0 0 3 * * *", "five fields"),
        ("schedule: 99 3 * * *", "cron expression"),
    ],
    ids=range(6),
)
def test_a_task_file_that_would_mislead(tmp_path, lines, message):
    (tmp_path / "t.yaml").write_text(f"source: adult\n{lines}\n")
    with pytest.raises(InputError, match=message):
        fairjudge.inspect(tmp_path / "t.yaml", workspace=tmp_path)


def test_names_in_other_alphabets_stay_apart(tmp_path):
    for name in ("кредиты", "найм"):
        (tmp_path / f"{name}.yaml").write_text("source: adult")
    assert len({read_task(file)["name"] for file in tmp_path.iterdir()}) == 2
    assert metric_part("女") == "女"


def test_a_flag_undoes_a_task_files_true_and_a_study_is_a_file():
    assert build_parser().parse_args(["run", "t.yaml", "--no-hide-group"]).hide_group is False
    with pytest.raises(InputError, match="not a study file"):
        fairjudge.study({"datasets": ["adult"]})
