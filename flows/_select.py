"""Deployments that users have already registered name this module."""

from fairjudge.flows.select import select_flow

__all__ = ["select_flow"]
