"""Deployments that users have already registered name this module."""

from fairjudge.flows.gpu_stage import gpu_stage_flow

__all__ = ["gpu_stage_flow"]
