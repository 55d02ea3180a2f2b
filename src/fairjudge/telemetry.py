"""Prefect and MLflow read these variables when imported, and report usage without them."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def switch_off() -> None:
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
