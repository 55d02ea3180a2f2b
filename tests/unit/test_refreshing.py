"""What a refresh rests on: the gate's rule, knowing rows again, and noticing a broken source."""

import json
import os
import zlib

import numpy as np
import pytest

from fairjudge import InputError, Settings
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.job import Job
from fairjudge.refreshing.source import require_whole, requiring_quiet, seen_in
from fairjudge.refreshing.state import refresh_settings
from fairjudge.table.matching import matched
from fairjudge.verdicts.gate import decide, expected_cost
from fairjudge.verdicts.judging import findings_of
from tests.support import in_memory, loans
from tests.support.loans import with_column
from tests.support.task import Task

NO_LIMIT = {"balanced_accuracy": 0.7, "gap": 0.05, "collapsed": False}
WITHIN = NO_LIMIT | {"max_gap": 0.1, "verdict": "met"}
BETTER = {"balanced_accuracy": 0.71}
CHEAP = WITHIN | {"expected_cost": 0.3}
DEAR = WITHIN | BETTER | {"expected_cost": 0.6}


@pytest.mark.parametrize(
    ("challenger", "champion", "min_gain", "kind"),
    [
        (WITHIN, None, 0, "no_champion"),
        (WITHIN | {"collapsed": True}, None, 0, "challenger_collapsed"),
        (WITHIN | {"gap": None}, None, 0, "cannot_judge"),
        (WITHIN | BETTER | {"verdict": "not met"}, WITHIN, 0, "challenger_outside_limit"),
        (WITHIN, WITHIN, 0, "no_better"),
        (WITHIN | BETTER | {"gap": 0.09}, WITHIN, 0, "better"),
        (WITHIN | BETTER, WITHIN, 0.02, "barely_better"),
        (WITHIN, WITHIN | BETTER | {"verdict": "not met"}, 0, "champion_over_limit"),
        (WITHIN, WITHIN | BETTER | {"verdict": "too few rows to tell"}, 0, "no_better"),
        (WITHIN, WITHIN | BETTER | {"collapsed": True}, 0, "champion_collapsed"),
        (NO_LIMIT | BETTER | {"gap": 0.09}, NO_LIMIT, 0, "no_better"),
        (NO_LIMIT | {"gap": 0.01}, NO_LIMIT | BETTER, 0, "better"),
        (CHEAP, DEAR, 0, "better"),
        (CHEAP, DEAR, 0.4, "barely_better"),
        (DEAR, CHEAP, 0, "no_better"),
    ],
)
def test_the_gates_rule(challenger, champion, min_gain, kind):
    assert decide(challenger, champion, 0.7, min_gain)["kind"] == kind


def test_a_miss_has_its_price_and_an_answer_that_is_no_label_is_wrong():
    counts = np.array([[[5, 2, 1], [1, 4, 0]], [[3, 0, 0], [0, 3, 1]]])
    assert expected_cost(counts, 8) == pytest.approx((3 + 8 * 2) / 20)


def guessing(prompts, labels):
    return [[0, zlib.crc32(prompt.encode()) / 2**32 - 0.5] for prompt in prompts]


def test_the_gate_takes_no_prompt_that_its_own_report_rules_out():
    settings = loans.TASK | {"method": "random", "compare": "none", "model": guessing}
    result = in_memory.run(loans.arrow(loans.table(1000)), **settings).result
    assert decide(NO_LIMIT, None, 0.7, 0, findings_of(result))["kind"] == "ruled_out"


def ingested(rows, history=None, **settings):
    return in_memory.ingest(loans.arrow(rows), history, **loans.TASK, **settings)


def splits(rows):
    table = ingested(rows, feature=["id", "income"])
    return dict(zip(table.cells["id"], table.rows["role"], strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_row_keeps_its_split_as_the_file_grows_and_is_rearranged(seed):
    rng = np.random.default_rng(seed)
    header, *rows = with_column("id", lambda n, row: f"r{n}", loans.table(300))
    before = splits([header, *rows[: rng.integers(50, 250)]])
    changed = [header, *rng.permutation(rows).tolist()]
    changed = with_column("rate", lambda n, row: str(float(row[4])), changed)
    changed = with_column("approved", lambda n, row: row[7] if n % 9 else "yes", changed)
    order = rng.permutation(len(header))
    assert before.items() <= splits([[row[i] for i in order] for row in changed]).items()


def test_a_new_export_date_moves_no_row():
    old, new = (with_column("exported", lambda n, row, day=day: day) for day in ("1 May", "2 May"))
    first = ingested(old, drop="exported")
    roles = first.rows["role"].to_list()
    assert ingested(new, drop="exported").rows["role"].to_list() != roles
    assert ingested(new, History(earlier=[first]), drop="exported").rows["role"].to_list() == roles


def test_rows_are_paired_one_to_one_even_if_they_repeat_or_their_label_changed():
    header, *rows = loans.table(60)
    relabelled = [*rows[1][:-1], "no" if rows[1][-1] == "yes" else "yes"]
    earlier = ingested([header, *rows[:50]])
    current = ingested([header, rows[0], rows[0], relabelled, *rows[49:1:-1], *rows[50:]])
    pairs = dict(matched(current, earlier, header).select("row_id", "old_id").rows())
    assert pairs == {0: 0, 2: 1} | {52 - old: old for old in range(2, 50)}


def others(count):
    """Further rows, without their labels."""
    header, *rows = loans.table(200 + count)
    return [row[:-1] for row in [header, *rows[200:]]]


@pytest.fixture
def task(tmp_path):
    task = Task(tmp_path, unlabelled="others.csv")
    task.write(loans.table(200))
    task.write(others(100), "others.csv")
    return task


def seen(task, **overrides):
    job = Job(refresh_settings(task.file, overrides), OpenModels([]))
    with opening_once():
        return seen_in(job, make_table(job.settings, History()))


def test_the_fingerprint_follows_the_content_and_the_settings_that_matter(task):
    before = seen(task).fingerprint
    assert seen(task, schedule="0 3 * * *").fingerprint == before
    assert seen(task, seed=1).fingerprint != before
    task.write(others(101), "others.csv")
    assert seen(task).fingerprint != before


@pytest.mark.parametrize("name", ["loans.csv", "others.csv"])
@pytest.mark.parametrize(("lines", "message"), [(50, "down from"), (None, "middle of a line")])
def test_a_half_written_input_is_refused(task, name, lines, message):
    before = seen(task)
    file = task.source.with_name(name)
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:lines]).rstrip())
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        require_whole(refresh_settings(task.file, {}), seen(task), before)


def test_a_source_that_changes_while_it_is_read_is_refused(task):
    with (
        pytest.raises(InputError, match=r"loans\.csv is still being written"),
        opening_once(),
        requiring_quiet(Settings(source=task.source, **loans.TASK)),
    ):
        os.utime(task.source, (1, 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": "stratified"}, "keep their split"),
        ({"method": "fads"}, "no single prompt"),
        ({"model": None}, "names no model"),
    ],
)
def test_a_task_that_cannot_be_refreshed(task, changes, message):
    task.set(**changes)
    with pytest.raises(InputError, match=message):
        refresh_settings(task.file, {})


@pytest.mark.parametrize(("source", "keeps_name"), [("loans.csv", True), ("other.csv", False)])
def test_a_task_keeps_the_name_under_which_it_was_first_refreshed(task, source, keeps_name):
    record = {"run": {"settings": json.dumps({"name": "task", "source": source})}}
    for file, content in {"tasks/task.json": {}, f"records/{'a' * 32}.json": record}.items():
        (task.workspace / file).parent.mkdir(parents=True)
        (task.workspace / file).write_text(json.dumps(content))
    file = task.file.rename(task.file.with_name("кредиты.yaml"))
    assert (refresh_settings(file, {}).name == "task") == keeps_name
