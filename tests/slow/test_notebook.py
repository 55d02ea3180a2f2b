"""In a real IPython kernel, where an event loop is running."""

import os
import sys

import pytest
from jupyter_client import KernelManager

from tests.support import ROOT, loans
from tests.support.task import Task

pytestmark = pytest.mark.slow


def test_run_study_and_refresh_return_their_results(tmp_path, prefect_url):
    task = Task(tmp_path, method="random")
    task.write(loans.table())
    (tmp_path / "study.yaml").write_text(
        f"datasets: [loans.yaml]\nmodels: ['{loans.SMALL['model']}']\nmethods: [random]\nplot: none"
    )
    cell = """
import fairjudge
print(fairjudge.run("loans.yaml")["verdict"]["level"] != "unusable")
print(len(fairjudge.study("study.yaml")["rows"]))
print(fairjudge.refresh("loans.yaml")["decision"])
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])}
    environment |= {"IPYTHONDIR": str(tmp_path / "ipython"), "PREFECT_API_URL": prefect_url}
    kernel = KernelManager(connection_file=str(tmp_path / "kernel.json"))
    kernel.kernel_spec.argv[0] = sys.executable
    kernel.start_kernel(cwd=tmp_path, env=environment)
    client, messages = kernel.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=400)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
    assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
    printed = [m["content"]["text"] for m in messages if m["content"].get("name") == "stdout"]
    assert "".join(printed).split() == ["True", "2", "promoted"]
