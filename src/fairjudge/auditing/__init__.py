"""Measure answers that already exist."""
