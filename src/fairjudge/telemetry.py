"""Libraries read these variables when imported. Without the first five, they report usage."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TORCH_DISABLE_NATIVE_JIT": "1",  # Or else the first pass on a GPU may need a C compiler.
    "AZURE_STORAGE_ANON": "false",  # Before 2026.4, adlfs would not look for credentials.
}


def switch_off() -> None:
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
