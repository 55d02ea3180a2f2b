"""Rerun a task whose source has changed, and put the result through the gate."""
