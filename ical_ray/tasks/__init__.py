"""Where a job meets its data and its model. The only place that branches on the kind of task."""
