"""The folders of the config, the runs and the recorded results, in a checkout or an install."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent
#: None when installed from a wheel, which carries the config inside this package.
CHECKOUT = None if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = (CHECKOUT or _PACKAGE) / "conf"
#: The recorded results. Only a checkout has this folder.
RESULTS = (CHECKOUT or _PACKAGE) / "docs" / "results"


def runs_dir() -> Path:
    """The folder of MLflow's database and of the rendered tables."""
    default = (CHECKOUT or Path.cwd()) / "runs"
    return Path(os.environ.get("TELLTRACE_RUNS") or default).expanduser().absolute()
