"""The data sets that `data.name` names."""
