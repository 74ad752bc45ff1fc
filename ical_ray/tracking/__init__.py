"""Logs the folders of runs and studies to MLflow. Nothing else imports MLflow."""
