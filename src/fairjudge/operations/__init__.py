"""Starting services, deploying, and the checks before a run."""
