"""Runs a notebook's cells in a real Jupyter kernel."""

import nbformat
from nbclient import NotebookClient


def execute(notebook, more_cells):
    """Run the notebook and then these sources, and return all code cells. Only `raises_*` ones may fail."""
    for name, source in more_cells.items():
        tags = ["raises-exception"] if name.startswith("raises_") else []
        notebook.cells.append(nbformat.v4.new_code_cell(source, id=name, metadata={"tags": tags}))
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute()
    return {cell.id: cell for cell in notebook.cells if cell.cell_type == "code"}


def printed(cell, stream="stdout"):
    return "".join(output.text for output in cell.outputs if output.get("name") == stream)


def shown(cell, kind, form="text/plain"):
    """Return the one output of this kind: `display_data` for a bar, and `execute_result` for the cell's value."""
    (output,) = (output for output in cell.outputs if output.output_type == kind)
    return output.data[form]
