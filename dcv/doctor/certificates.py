"""The keys of a cluster, written as Dask configuration."""

import os
from pathlib import Path

import yaml
from distributed import Security


def make_certificates(folder: str | os.PathLike[str]) -> Path:
    """Make a new folder for `DASK_CONFIG` to name, and give its full path.

    Dask lets any certificate that it accepts run code anywhere, so all roles share one. The file
    holds the key itself and no path, so it works wherever it is copied or mounted.

    Parameters
    ----------
    folder : path
        Where to put the keys. It must not exist yet.

    Returns
    -------
    pathlib.Path
        The folder's absolute path.
    """
    folder = Path(folder).expanduser().absolute()
    security = Security.temporary()
    identity = {"cert": security.tls_client_cert, "key": security.tls_client_key}
    tls = {role: dict(identity) for role in ("scheduler", "worker", "client")}
    settings = {
        "comm": {
            "require-encryption": True,
            "default-scheme": "tls",
            "tls": {"ca-file": security.tls_ca_file, **tls},
        },
        "dashboard": {"link": "{scheme}://127.0.0.1:{port}/status"},
    }
    try:
        folder.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise FileExistsError(
            f"{folder} exists, and a running cluster may depend on keys in it. Name a new folder."
        ) from None
    (folder / ".gitignore").write_text("*\n")
    file = folder / "tls.yaml"
    file.touch(mode=0o600)
    file.write_text(yaml.safe_dump({"distributed": settings}))
    return folder
