"""Prefect's tasks. Each calls one function of its stage, and shows what came of it. Private."""
