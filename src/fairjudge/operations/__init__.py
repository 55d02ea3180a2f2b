"""Starting services, deploying, and the checks before a run."""

from fairjudge.telemetry import switch_off as _switch_off_telemetry

_switch_off_telemetry()
