"""The command that checks and times a GPU, run on the CPU with a tiny model."""

import json
from argparse import Namespace

import pytest

from benchmarks import engine as benchmark
from benchmarks.support.agreement import ROUTES, check_numbers
from fairjudge.engine import attention

TINY = "--check --random-weights tiny --rounds 1 --candidates 2 --jurors 4 --contenders exhaustive"


def test_every_route_agrees_and_is_then_timed(capsys):
    benchmark.main([*TINY.split(), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert {one["route"] for one in report["numbers"] if one["agrees"]} == set(ROUTES)
    assert report["contenders"]["exhaustive"]["prompts"] == 8


@pytest.fixture
def forgotten_window(monkeypatch):
    mask = attention._mask
    monkeypatch.setattr(attention, "_mask", lambda at, keys, _, *rest: mask(at, keys, None, *rest))


@pytest.mark.usefixtures("forgotten_window")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_fault_shows_on_its_own_route_only(dtype):
    found = check_numbers("cpu", [dtype], 8, ["shared prefixes", "sliding window"])
    assert [one["agrees"] for one in found] == [True, False]


def test_a_disagreement_fails_the_command_after_the_timing(monkeypatch, capsys):
    wrong = {"route": "sinks", "dtype": "float32", "errors": [1, 1], "allowed": [0.1, 0.1]}
    wrong |= {"fell_back": None, "agrees": False}
    monkeypatch.setattr(benchmark, "check_numbers", lambda *_: [wrong])
    with pytest.raises(SystemExit, match="does not agree"):
        benchmark.main(TINY.split())
    shown = capsys.readouterr().out
    assert "| sinks | float32 | 1 (0.1) | 1 (0.1) | NO |" in shown
    assert "| exhaustive |" in shown


@pytest.mark.parametrize(
    ("gigabytes", "teraflops", "shape", "candidates"),
    [(80, 700, "llama-3-8b", 9), (24, 70, "llama-3.2-1b", 6), (8, 2, "llama-3.2-1b", 1)],
)
def test_the_work_is_fitted_to_the_gpu(monkeypatch, gigabytes, teraflops, shape, candidates):
    monkeypatch.setattr(benchmark, "gpu_memory", lambda: gigabytes * 2**30)
    monkeypatch.setattr(benchmark, "pick_dtype", lambda device: "bfloat16")
    monkeypatch.setattr(benchmark, "matmul_rate", lambda *_: teraflops * 1e12)
    options = Namespace(random_weights=None, jurors=None, candidates=None, rounds=3)
    benchmark._fit_to_the_gpu(options)
    assert options.random_weights == shape
    assert options.candidates == candidates
