"""Deployments that users have already registered name this module."""

from fairjudge.flows.study import study_flow

__all__ = ["study_flow"]
