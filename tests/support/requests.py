"""The bodies in which MLflow's server takes rows."""


def request_forms(rows):
    """Return each JSON body that holds these rows, which are mappings with the same keys."""
    names = list(rows[0])
    columns = {name: [row[name] for row in rows] for name in names}
    split = {"columns": names, "data": [list(row.values()) for row in rows]}
    bodies = [{"dataframe_records": rows}, {"dataframe_split": split}]
    shapes = [rows, columns, columns[names[0]]] if len(names) == 1 else [rows, columns]
    return bodies + [{form: shape} for form in ("inputs", "instances") for shape in shapes]
