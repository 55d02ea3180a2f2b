"""The Prefect flows. Private."""

from fairjudge.telemetry import switch_off as _switch_off_telemetry

_switch_off_telemetry()
