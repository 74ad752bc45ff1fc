"""Mirrors a run folder into MLflow. The only MLflow imports."""
