"""Databricks names an experiment by its path in the workspace."""


def workspace_path(uri: str, name: str) -> str:
    """Return the name as an absolute path. A relative one is in the user's own folder, since reports quote the data."""
    if name.startswith("/"):
        return name
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    user = http_request_safe(get_databricks_host_creds(uri), "/api/2.0/preview/scim/v2/Me", "GET").json()
    return f"/Users/{user['userName']}/{name}"
