"""`deploy` to pools of containers, with a real Prefect server. No container is started."""

import asyncio
import uuid

import kubernetes_validate
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolUpdate
from prefect.client.schemas.objects import FlowRun
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect_docker.worker import DockerWorkerJobConfiguration
from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration

from fairjudge.cli import main
from tests.support import loans
from tests.support.task import Task

CPU, GPU = "fairjudge-cpu", "fairjudge-gpu"
DEPLOYMENTS = {CPU: "fairjudge-select/deployed", GPU: "fairjudge-gpu-stage/deployed"}


def undeploy(client):
    for deployment in client.read_deployments():
        client.delete_deployment(deployment.id)
    for pool in client.read_work_pools():
        client.delete_work_pool(pool.name)
    for automation in client.read_automations():
        client.delete_automation(automation.id)


@pytest.fixture
def client(prefect_url):
    """Other tests share the server, and deploy to pools of the same names."""
    with temporary_settings({PREFECT_API_URL: prefect_url}), SyncPrefectClient(prefect_url) as own:
        undeploy(own)
        yield own
        undeploy(own)


def job_of(client, pool, kind):
    """As the pool's worker would make it."""
    template = client.read_work_pool(pool).base_job_template
    variables = client.read_deployment_by_name(DEPLOYMENTS[pool]).job_variables
    job = asyncio.run(kind.from_template_and_values(template, variables))
    job.prepare_for_flow_run(FlowRun(flow_id=uuid.uuid4(), name="embed for loans.csv"))
    return job


def test_kubernetes_jobs_fit_the_schema_and_only_the_gpu_pools_ask_for_a_gpu(client):
    assert main(["deploy", "--pool-type", "kubernetes", "--image", "fairjudge:cuda"]) == 0
    for pool, limits in {CPU: {}, GPU: {"nvidia.com/gpu": 1}}.items():
        manifest = job_of(client, pool, KubernetesWorkerJobConfiguration).job_manifest
        pod = manifest["spec"]["template"]["spec"]
        # Prefect insists on these two in the pod, where Kubernetes ignores them.
        del pod["completions"], pod["parallelism"]
        kubernetes_validate.validate(manifest, "1.33", strict=True)
        assert manifest["spec"]["ttlSecondsAfterFinished"] == 86_400
        assert pod["volumes"] == [{"name": "cache", "emptyDir": {}}]
        [container] = pod["containers"]
        assert container["volumeMounts"][0]["mountPath"] == "/home/fairjudge/.cache"
        assert (container["image"], container["resources"]["limits"]) == ("fairjudge:cuda", limits)


def test_docker_jobs_ask_for_a_gpu_and_an_operators_settings_are_kept(client):
    assert main(["deploy", "--pool-type", "docker", "--image", "fairjudge:1"]) == 0
    template = client.read_work_pool(GPU).base_job_template
    template["variables"]["properties"]["mem_limit"]["default"] = "64g"
    client.update_work_pool(GPU, WorkPoolUpdate(base_job_template=template, concurrency_limit=3))
    deployment = client.read_deployment_by_name(DEPLOYMENTS[CPU])
    own = {"job_variables": {"image": "mine:1"}, "tags": ["risk"], "work_queue_name": "night"}
    client.update_deployment(
        deployment.id, DeploymentUpdate(**own, work_pool_name=CPU, paused=True, concurrency_limit=2)
    )

    assert main(["deploy", "--image", "fairjudge:2"]) == 0
    cpu, gpu = (job_of(client, pool, DockerWorkerJobConfiguration) for pool in (CPU, GPU))
    assert (cpu.image, gpu.image, gpu.mem_limit) == ("mine:1", "fairjudge:2", "64g")
    assert gpu.auto_remove
    assert gpu.volumes == ["fairjudge-cache:/home/fairjudge/.cache"]
    assert not cpu.container_create_kwargs
    assert gpu.container_create_kwargs["device_requests"][0]["Capabilities"] == [["gpu"]]
    now = client.read_deployment_by_name(DEPLOYMENTS[CPU])
    assert (now.paused, now.work_queue_name, now.tags) == (True, "night", ["fairjudge", "risk"])
    assert (now.global_concurrency_limit.limit, client.read_work_pool(GPU).concurrency_limit) == (
        2,
        3,
    )


def test_a_paused_schedule_stays_paused_until_the_task_names_another(client, tmp_path):
    task = Task(tmp_path, schedule="0 3 1 1 *")
    task.write(loans.table())
    assert main(["deploy", str(task.file)]) == 0
    first = client.read_deployment_by_name("fairjudge-refresh/loans")
    client.update_deployment_schedule(first.id, first.schedules[0].id, active=False)
    for cron, is_active in {"0 3 1 1 *": False, "0 4 1 1 *": True}.items():
        task.set(schedule=cron)
        assert main(["deploy", str(task.file)]) == 0
        [now] = client.read_deployment(first.id).schedules
        assert (now.schedule.cron, now.active) == (cron, is_active)


def test_what_cannot_be_deployed_is_refused(client, capsys):
    assert main(["deploy", "--pool-type", "docker"]) == main(["deploy", "--image", "a"]) == 2
    assert client.read_work_pools() == []
    assert (main(["deploy"]), main(["deploy", "--pool-type", "docker", "--image", "a"])) == (0, 2)
    said = capsys.readouterr().err
    assert all(fix in said for fix in ("with --image", "Add --pool-type", "work-pool delete"))
