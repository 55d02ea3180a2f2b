"""A proxy cannot reach this machine's own servers."""

import os
from urllib.request import getproxies_environment

_HOSTS = ("127.0.0.1", "localhost", "::1")


def bypass_proxy() -> None:
    """Add loopback to `NO_PROXY`, which Prefect's and MLflow's clients and our workers all read."""
    proxies = getproxies_environment()
    listed = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if proxies and "*" not in listed:
        hosts = ",".join(dict.fromkeys([*listed, *_HOSTS]))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)
