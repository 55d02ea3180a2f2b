"""Prefect's server, work pools and artifacts, and the processes behind them."""
