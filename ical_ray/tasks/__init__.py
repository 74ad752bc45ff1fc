"""Where a job meets its data and its model. A task decides how each kind of label is trained and scored."""
