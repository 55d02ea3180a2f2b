"""Prefect's kinds of work pool: each one's job template, and how its jobs ask for a GPU."""

from copy import deepcopy
from importlib import import_module
from typing import Any

from fairjudge.errors import InputError

_WORKERS = {
    "process": "prefect.workers.process.ProcessWorker",
    "docker": "prefect_docker.worker.DockerWorker",
    "kubernetes": "prefect_kubernetes.worker.KubernetesWorker",
}
# Every key of this Kubernetes secret, if there is one, is a variable of each job.
_SECRET = "fairjudge"
_CACHE = "/home/fairjudge/.cache"  # Where the image of our Dockerfile keeps downloaded models.
_KEEP_JOB_SECONDS = 24 * 3600


def job_template(kind: str, *, with_gpu: bool) -> dict[str, Any]:
    """Make the job template of a new pool. That of an existing pool is the operator's."""
    module, _, name = _WORKERS[kind].rpartition(".")
    try:
        worker = getattr(import_module(module), name)
    except ImportError:
        raise InputError(
            f"A {kind} pool needs Prefect's library for it. Install fairjudge with its extra "
            f"`{kind}`, as in pip install '.[{kind}]'."
        ) from None
    template: dict[str, Any] = deepcopy(worker.get_default_base_job_template())
    variables = template["variables"]["properties"]
    if kind == "kubernetes":
        variables["finished_job_ttl"]["default"] = _KEEP_JOB_SECONDS
        pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
        [container] = pod["containers"]
        container["envFrom"] = [{"secretRef": {"name": _SECRET, "optional": True}}]
        # Only the operator can name a volume that outlives a job: a missing claim would block it.
        variables["cache_volume"] = {"type": "object", "default": {"name": "cache", "emptyDir": {}}}
        pod |= {"volumes": ["{{ cache_volume }}"], "securityContext": {"fsGroup": 1000}}
        container["volumeMounts"] = [{"name": "cache", "mountPath": _CACHE}]
        if with_gpu:
            container.setdefault("resources", {}).setdefault("limits", {})["nvidia.com/gpu"] = 1
    if kind == "docker":
        variables["auto_remove"]["default"] = True
        variables["volumes"]["default"] = [f"fairjudge-cache:{_CACHE}"]
        if with_gpu:
            one_gpu = {"device_requests": [{"Count": 1, "Capabilities": [["gpu"]]}]}
            variables["container_create_kwargs"]["default"] = one_gpu
    return template
