"""A scorecard beside pandas with a scikit-learn pipeline: on a file, in Python and as a service.

    python -m benchmarks.prediction [--parts file row served] [--rows 1000000 ...] [--rounds 3]

Both are fitted to 5,000 of Adult's rows, and read the same columns. The rows to answer are drawn
from the others, with replacement. The two take turns, so that a busy machine slows both alike.
"""

import argparse
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import psutil
import requests
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairjudge
from benchmarks.support.tables import markdown
from fairjudge.connectors.datasets.built_in import BUNDLED, DATASETS
from fairjudge.connectors.tracking.packaging import save_model
from tests.support import in_memory
from tests.support.server import eventually, free_port

_TRAINING_ROWS = 5000
_SINGLE_ROWS = 500
_ROWS_WITH_REASONS = 100_000
_MOST_ROWS_FOR_PANDAS = 2_000_000
_OURS = ["-m", "fairjudge", "predict", "run", "rows.csv", "--out", "answers.csv"]
# It writes the same columns as `predict`, but for the notes.
_THEIRS = """
import pickle
import numpy as np
import pandas as pd

with open("pipeline.pickle", "rb") as file:
    pipeline = pickle.load(file)
rows = pd.read_csv("rows.csv")
probability = pipeline.predict_proba(rows)[:, 1]
prediction = (probability > 0.5).astype(int)
rows["prediction"] = prediction
rows["probability"] = probability
rows["answer"] = pipeline.classes_[prediction]
rows["score"] = np.log(probability / (1 - probability))
rows.to_csv("answers.csv", index_label="row_id")
"""

Line = dict[str, object]


def fit_both(rows: pd.DataFrame) -> Pipeline:
    """Write `run/` and `pipeline.pickle`."""
    saved = in_memory.fit(rows, label="income", positive=">50K", group="sex").saved
    saved.write(Path("run"))
    read = rows[saved.needed_columns]
    numbers = list(read.select_dtypes("number"))
    encoder = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), list(read.columns.difference(numbers))),
    )
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(read, rows["income"])
    Path("pipeline.pickle").write_bytes(pickle.dumps(pipeline))
    return pipeline


def write_rows(rows: pd.DataFrame, count: int) -> None:
    header, *lines = rows.to_csv(index=False).splitlines(keepends=True)
    with Path("rows.csv").open("w") as file:
        file.write(header)
        file.writelines(pd.Series(lines, dtype=object).sample(count, replace=True, random_state=0))


def measure(arguments: list[str]) -> tuple[float, float]:
    """Return a Python command's processor seconds on all its threads, and its peak memory in GB."""
    before = os.times()
    peak = 0
    with psutil.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, job.memory_info().rss)
            time.sleep(0.02)
    if job.returncode:
        raise SystemExit(f"{arguments} failed.")
    after = os.times()
    seconds = after.children_user - before.children_user
    return seconds + after.children_system - before.children_system, peak / 1e9


def on_a_file(rows: pd.DataFrame, count: int, rounds: int) -> Iterator[Line]:
    commands = {"`predict`": _OURS}
    if count == _ROWS_WITH_REASONS:
        commands["`predict --reasons 4`"] = [*_OURS, "--reasons", "4"]
    if count <= _MOST_ROWS_FOR_PANDAS:  # It holds the whole table.
        commands["pandas and scikit-learn"] = ["-c", _THEIRS]
    else:
        rounds = 1
    write_rows(rows, count)
    measured = [[measure(command) for command in commands.values()] for _ in range(rounds)]
    for name, results in zip(commands, zip(*measured, strict=True), strict=True):
        yield {
            "Command": name,
            "Rows": f"{count:,}",
            "Processor seconds": f"{median(seconds for seconds, _ in results):.1f}",
            "Peak GB": f"{max(peak for _, peak in results):.2f}",
        }


def processor_seconds() -> float:
    """Count those of this process and of its servers."""
    servers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(server.cpu_times()[:2]) for server in servers)


def one_at_a_time(askers: dict[str, Callable[[Any], object]], rows: list[Any]) -> Iterator[Line]:
    """Time each one on each row, in turns of 100 rows."""
    by_clock: dict[str, list[float]] = {name: [] for name in askers}
    by_processor = dict.fromkeys(askers, 0.0)
    for first in range(0, len(rows), 100):
        for name, ask in askers.items():
            ask(rows[-1])
            before = processor_seconds()
            for row in rows[first : first + 100]:
                start = time.perf_counter()
                ask(row)
                by_clock[name].append(time.perf_counter() - start)
            by_processor[name] += processor_seconds() - before
    for name in askers:
        yield {
            "One row": name,
            "Median ms by the clock": f"{1000 * median(by_clock[name]):.1f}",
            "Mean processor ms": f"{1000 * by_processor[name] / len(rows):.1f}",
        }


@contextlib.contextmanager
def served(model: Path) -> Iterator[Callable[[Any], object]]:
    """Run `mlflow models serve`, and yield a function that sends it one row."""
    port = free_port()
    command = ["mlflow", "models", "serve", "-m", str(model), "--env-manager", "local"]
    command += ["--host", "127.0.0.1", "--port", port]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    session = requests.Session()
    session.trust_env = False
    session.headers["Connection"] = "close"

    def is_up() -> bool:
        with contextlib.suppress(requests.ConnectionError):
            return session.get(f"http://127.0.0.1:{port}/ping").ok
        return False

    def ask(row: Any) -> None:
        request = {"dataframe_records": [row]}
        session.post(f"http://127.0.0.1:{port}/invocations", json=request).raise_for_status()

    with subprocess.Popen(command, start_new_session=True, **silent) as server:
        try:
            eventually(is_up)
            yield ask
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def as_services(pipeline: Pipeline, rows: list[Any]) -> Iterator[Line]:
    import mlflow.sklearn

    ours = save_model(Path("ours"), "none", fairjudge.load("run").saved)
    signature = mlflow.models.infer_signature(pd.DataFrame(rows))
    mlflow.sklearn.save_model(pipeline, "theirs", signature=signature, pip_requirements=[])
    with served(ours) as ask_ours, served(Path("theirs")) as ask_theirs:
        askers = {"the scorecard, served": ask_ours, "the pipeline, served": ask_theirs}
        yield from one_at_a_time(askers, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["file", "row", "served"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", nargs="+", type=int, default=[10**5, 10**6, 10**7])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    names = list(DATASETS["adult"].columns)
    adult = pd.read_csv(BUNDLED / "adult/adult.data.gz", names=names, skipinitialspace=True)
    new = adult[_TRAINING_ROWS:].drop(columns="income")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pipeline = fit_both(adult[:_TRAINING_ROWS])
        classifier = fairjudge.load("run")
        rows = new[classifier.saved.needed_columns][:_SINGLE_ROWS].to_dict("records")
        if "file" in options.parts:
            lines = [line for n in options.rows for line in on_a_file(new, n, options.rounds)]
            print(markdown(lines), flush=True)
        lines = []
        if "row" in options.parts:
            askers = {
                "the scorecard, in Python": classifier.predict,
                "the pipeline, in Python": lambda row: pipeline.predict_proba(pd.DataFrame([row])),
            }
            lines += one_at_a_time(askers, rows)
        if "served" in options.parts:
            lines += as_services(pipeline, rows)
        if lines:
            print(markdown(lines))


if __name__ == "__main__":
    main()
