import os
import shutil
import subprocess
import sys
from pathlib import Path

import forensic_core

PROGRAM = """
import os, traffic_fingerprinting.capture.headers as kernels
print(kernels.__file__, os.environ["NUMBA_CACHE_DIR"], sep="\\n")
"""


def test_an_install_works_with_no_folder_to_write_in(tmp_path):
    for name in ("forensic_core", "traffic_fingerprinting"):
        source = Path(forensic_core.__file__).parents[1] / name
        shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in list(tmp_path.glob("**/")):
        (folder / "__pycache__").touch()  # a file in the way stops even root
    blocked = str(tmp_path / "__pycache__")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TELLTRACE_CACHE"], blocked)
    environment = os.environ | homes | {"NUMBA_CACHE_DIR": "", "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    module, cache = map(Path, done.stdout.splitlines())
    assert module.is_relative_to(tmp_path)
    assert cache.name.startswith("telltrace-kernels-") and not cache.exists()
