"""What the tasks share: the job, its records, and the plain functions behind each stage."""

from fairjudge.telemetry import switch_off as _switch_off_telemetry

_switch_off_telemetry()
