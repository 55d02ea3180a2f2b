"""Deployments that users have already registered name this module."""

from fairjudge.flows.refresh import refresh_flow

__all__ = ["refresh_flow"]
