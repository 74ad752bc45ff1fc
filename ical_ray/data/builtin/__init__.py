"""The built-in datasets that `data.name` names."""
