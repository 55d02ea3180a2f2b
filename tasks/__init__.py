"""One Prefect task a stage: load the inputs, call core, save a table. Private."""

from fairjudge.telemetry import switch_off as _switch_off_telemetry

_switch_off_telemetry()
