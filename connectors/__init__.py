"""The outside world: data files, models, the workspace and MLflow. Private."""

from fairjudge.telemetry import switch_off as _switch_off_telemetry

_switch_off_telemetry()
