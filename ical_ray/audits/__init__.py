"""Audits of labels: the folds, their training, and the suspect rows and classes that their predictions show."""
