"""The Prefect flows. Private."""
