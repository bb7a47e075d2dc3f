import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import os, pathlib, numba
from forensic_core import kernel_cache
kernel_cache.provide(pathlib.Path(__file__).parent)
numba.njit(cache=True)(lambda: 1)
print(os.environ["NUMBA_CACHE_DIR"])
"""


def test_kernels_can_be_cached_with_no_folder_to_write_in(tmp_path):
    blocked = tmp_path / "__pycache__"  # a file in the way stops even root
    blocked.touch()
    (tmp_path / "program.py").write_text(PROGRAM)
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TELLTRACE_CACHE"], str(blocked))
    environment = os.environ | homes | {"NUMBA_CACHE_DIR": ""}
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "telltrace-kernels-" in done.stdout and not Path(done.stdout.strip()).exists()
