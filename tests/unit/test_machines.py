"""What `fit` chooses for the machine that will run its model."""

from pathlib import Path

import pytest
import torch

from fairjudge import InputError, Settings
from fairjudge.engine import devices
from fairjudge.flows.gpu_stage import gpu_stage_flow
from fairjudge.operations.scheduled_task import checked_task
from fairjudge.tasks.handoff import Handoff
from fairjudge.tasks.ingest import ingest_ahead
from fairjudge.tasks.opening import open_job
from tests.support import loans
from tests.support.task import Task


def pretend_gpu(patch, gibibytes):
    patch.setattr(devices, "_cuda_works", lambda: True)
    patch.setattr(devices, "gpu_memory", lambda: int(gibibytes * 2**30))
    patch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)


@pytest.mark.parametrize(("gibibytes", "model"), [(11.76, "SmolLM3-3B"), (10.75, "SmolLM2-135M")])
def test_a_pooled_fit_follows_the_gpu_workers_hardware(tmp_path, monkeypatch, gibibytes, model):
    asked = []

    def run_on_pool(deployment, runs, wait):
        asked.extend(runs)
        with pytest.MonkeyPatch.context() as on_worker:
            pretend_gpu(on_worker, gibibytes)
            gpu_stage_flow.fn(**next(iter(runs.values())))
        return [None]

    monkeypatch.setattr("fairjudge.tasks.handoff.run_on_pool", run_on_pool)
    source = loans.write_csv(tmp_path / "loans.csv", loans.table())
    places = {"source": str(source), "workspace": tmp_path / "w"}
    with open_job(Settings(**loans.TASK, **places, defaults="fit", device="cuda")) as given:
        job, _ = ingest_ahead(given, pooled=True)
        ingest_ahead(job, pooled=True)
    assert job.settings.model == f"HuggingFaceTB/{model}"
    assert job.settings.budget == 20_000
    assert job.settings.dtype == "float16"
    assert len(asked) == 1


@pytest.mark.parametrize("given", [{}, {"fairness": "demographic-parity"}])
def test_a_gpu_worker_knows_whether_the_user_chose_the_gap(tmp_path, monkeypatch, given):
    received = []

    def run_on_pool(deployment, runs, wait):
        [parameters] = runs.values()
        received.append(Handoff.model_validate_json(Path(parameters["handoff"]).read_bytes()))
        return [InputError("No worker.")]

    monkeypatch.setattr("fairjudge.tasks.handoff.run_on_pool", run_on_pool)
    source = loans.write_csv(tmp_path / "loans.csv", loans.table())
    settings = Settings(
        **loans.TASK, **given, source=str(source), workspace=tmp_path, defaults="fit"
    )
    with open_job(settings) as job, pytest.raises(InputError, match="No worker"):
        ingest_ahead(job, pooled=True)
    assert received[0].settings.model_fields_set & {"fairness"} == set(given)


def test_a_task_for_a_gpu_can_be_deployed_from_a_machine_without_one(tmp_path):
    task = Task(tmp_path, defaults="fit", device="cuda", model=None)
    task.write(loans.table())
    assert list(checked_task(task.file, {}).schedules) == ["refresh"]


def test_a_gpu_that_torch_has_no_kernels_for_is_not_used(monkeypatch):
    def launch(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", launch)
    monkeypatch.setattr(devices.shutil, "which", lambda program: f"C:/{program}.exe")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.pick_device() != "cuda"
    assert "has no kernels for it" in devices.why_the_gpu_is_unused()
    with pytest.raises(InputError, match="can use no such device"):
        devices.pick_device("cuda")
