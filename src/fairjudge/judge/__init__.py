"""The paper's method and its baselines, and judge-plus."""
