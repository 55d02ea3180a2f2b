import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.models import SMALL, flags

pytestmark = pytest.mark.slow

BARE_HOST = """
import importlib, pkgutil, sys
for name in "prefect mlflow duckdb pyarrow pydantic sentence_transformers accelerate".split():
    sys.modules[name] = None
import fairjudge.core, fairjudge.engine
for package in fairjudge.core, fairjudge.engine:
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
from benchmarks.engine import main
main(["--random-weights", "tiny", "--rounds", "1", "--candidates", "12", "--jurors", "8", "--json"])
"""


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_engine_and_its_benchmark_run_on_a_bare_host():
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    report = json.loads(call(sys.executable, "-c", BARE_HOST, cwd=ROOT, env=offline))
    assert report["contenders"]["exact"]["same_pick"]
    assert "llama.cpp" in report["skipped"]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_main_job(tmp_path, prefect_url, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "*-workspace"))
    if route == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", source)
        [target] = source.glob("dist/*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call(*git, *step)
        target = f"git+{source.as_uri()}"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    call(*pip, "--target", site, target)
    shutil.rmtree(source)

    shutil.copy(ROOT / "benchmarks" / "synthetic.py", tmp_path)
    environment = os.environ | {"PYTHONPATH": str(site), "PREFECT_API_URL": prefect_url}
    options = {"cwd": tmp_path, "env": environment}
    where = call(sys.executable, "-c", "import fairjudge.flows as f; print(f.__file__)", **options)
    assert where.startswith(str(site))
    settings = SMALL | {"model": "python:synthetic:additive", "embedder": "python:synthetic:embed"}
    result = json.loads(
        call(site / "bin/fairjudge", "run", "adult", "--json", *flags(settings), **options)
    )
    assert len(result["demonstrations"]) == 3
    assert (tmp_path / "fairjudge-workspace" / "fairjudge.duckdb").exists()
    assert not list(tmp_path.glob("ml*"))
    if route == "wheel":
        deployed = json.loads(call(site / "bin/fairjudge", "deploy", "--json", **options))
        assert deployed["pools"] == ["fairjudge-cpu", "fairjudge-gpu"]
        assert (site / "fairjudge/deployments/studies/paper.yaml").is_file()
