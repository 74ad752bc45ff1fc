"""Users' own data in any layout: which files, columns and cells are inputs, labels and splits."""
