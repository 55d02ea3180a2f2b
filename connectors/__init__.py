"""The outside world: data files, models, the workspace and MLflow. Private."""
