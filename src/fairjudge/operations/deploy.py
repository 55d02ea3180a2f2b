"""Register what `deployments/pools.yaml` defines. What an operator has set since then is kept."""

from contextlib import suppress
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import yaml
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate, WorkPoolUpdate
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from fairjudge.connectors.orchestration.embedded import require_server
from fairjudge.connectors.orchestration.pool_kinds import job_template
from fairjudge.errors import InputError
from fairjudge.operations.scheduled_task import ScheduledTask, checked_task
from fairjudge.progress import say
from fairjudge.telemetry import SWITCHES

CPU_POOL = "fairjudge-cpu"
GPU_POOL = "fairjudge-gpu"


def definitions() -> dict[str, Any]:
    """The content of `deployments/pools.yaml`."""
    text = (resources.files("fairjudge") / "deployments" / "pools.yaml").read_text(encoding="utf-8")
    return dict(yaml.safe_load(text))


def deploy(
    task_file: Path | None,
    overrides: dict[str, Any],
    pool_type: str | None = None,
    image: str | None = None,
) -> dict[str, Any]:
    """Register the pools, the deployments and any task's schedule, and return their names."""
    defined = definitions()
    task = checked_task(task_file, overrides) if task_file else None
    require_server()
    with get_client(sync_client=True) as client:
        _create_pools(client, defined["pools"], pool_type, image, task)
        for entry in defined["automations"]:
            automation = AutomationCore.model_validate(entry)
            if existing := client.read_automations_by_name(automation.name):
                automation.enabled = existing[0].enabled
                client.update_automation(existing[0].id, automation)
            else:
                client.create_automation(automation)
        environment = SWITCHES | defined["environment"]
        names = [_apply(client, entry, "deployed", environment) for entry in defined["deployments"]]
        if task:
            for kind, schedule in task.schedules.items():
                entry = defined[kind]
                entry = entry | {"parameters": entry["parameters"] | task.parameters}
                options = {"cron": schedule, "concurrency_limit": 1}
                names.append(_apply(client, entry, task.name, environment, **options))
    return {
        "pools": list(defined["pools"]),
        "deployments": names,
        "automations": [entry["name"] for entry in defined["automations"]],
        "schedule": task and next(iter(task.schedules.values())),
        "predict_schedule": task and task.schedules.get("predict"),
    }


def _create_pools(
    client: SyncPrefectClient,
    descriptions: dict[str, str],
    wanted: str | None,
    image: str | None,
    task: ScheduledTask | None,
) -> None:
    """Create the pools that are missing. `image` is only their default: a deployment's own wins."""
    existing = {pool.name: pool for pool in client.read_work_pools() if pool.name in descriptions}
    kinds = {n: existing[n].type if n in existing else wanted or "process" for n in descriptions}
    in_containers = [name for name, kind in kinds.items() if kind != "process"]
    if other := [name for name, kind in kinds.items() if wanted not in (None, kind)]:
        raise InputError(
            f"The pool {other[0]} is of type {kinds[other[0]]}, and Prefect cannot change that. "
            f"Leave out --pool-type, or run `prefect work-pool delete {other[0]}` first."
        )
    if image and not in_containers:
        raise InputError(
            "--image is for pools of containers. Add --pool-type docker or kubernetes."
        )
    if not image and set(in_containers) - existing.keys():
        raise InputError("Name the jobs' image with --image. deployments/Dockerfile builds one.")
    if in_containers and task and not task.is_in_bucket:
        say(
            "Warning: the workspace is a folder, so every job must mount it. A bucket needs no mount."
        )
    for name, kind in kinds.items():
        if name not in existing:
            template = job_template(kind, with_gpu=name == GPU_POOL)
            pool = WorkPoolCreate(
                name=name, type=kind, description=descriptions[name], base_job_template=template
            )
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(pool)
        if image and name in in_containers:
            template = client.read_work_pool(name).base_job_template
            variables = template.setdefault("variables", {}).setdefault("properties", {})
            variables.setdefault("image", {"type": "string"})["default"] = image
            client.update_work_pool(name, WorkPoolUpdate(base_job_template=template))


def _apply(
    client: SyncPrefectClient,
    entry: dict[str, Any],
    name: str,
    environment: dict[str, str],
    **options: Any,
) -> str:
    """Register one deployment, with what an operator has changed in it, and return its name."""
    module, _, function = entry["flow"].rpartition(".")
    flow = getattr(import_module(module), function)
    options = {"work_pool_name": entry["pool"], "tags": ["fairjudge"], **options}
    variables: dict[str, Any] = {}
    with suppress(ObjectNotFound):
        existing = client.read_deployment_by_name(f"{flow.name}/{name}")
        variables = dict(existing.job_variables or {})
        options |= {"tags": sorted({"fairjudge", *existing.tags}), "paused": existing.paused}
        if existing.work_pool_name == entry["pool"]:
            options["work_queue_name"] = existing.work_queue_name
        # An operator may have paused the task's schedule, or given one to what has none of ours.
        crons = [getattr(schedule.schedule, "cron", None) for schedule in existing.schedules]
        if "cron" not in options or (options["cron"] and options["cron"] in crons):
            options.pop("cron", None)
            kept = {"schedule", "active", "parameters", "slug"}
            options["schedules"] = [
                DeploymentScheduleCreate(**{key: getattr(schedule, key) for key in kept})
                for schedule in existing.schedules
            ]
        if existing.global_concurrency_limit:
            options["concurrency_limit"] = existing.global_concurrency_limit.limit
    flow.to_deployment(
        name,
        entrypoint_type=EntrypointType.MODULE_PATH,
        parameters=entry["parameters"],
        job_variables=variables | {"env": environment | variables.get("env", {})},
        # Settings accept more than their JSON schema says, such as text for a list.
        enforce_parameter_schema=False,
        **options,
    ).apply()
    return f"{flow.name}/{name}"
