import os
import shutil
import subprocess
import sys

SCRIPT = """
import sys
from nonmarkov.compiling import kernel

@kernel
def double(x):
    return x + x

print(*[double(float(x) if "." in x else int(x)) for x in sys.argv[1:]])
print(sum(double.stats.cache_hits.values()))
"""


def test_processes_that_compile_at_once_keep_their_signatures_apart(tmp_path):
    (tmp_path / "kernels.py").write_text(SCRIPT)

    def run(cache, *numbers):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / cache), "NUMBA_DISABLE_JIT": "0"}
        command = [sys.executable, tmp_path / "kernels.py", *numbers]
        return subprocess.check_output(command, env=os.environ | settings, text=True).split()

    # The worst race: each finds the cache empty, and one's files land on top of the other's.
    run("first", "3")
    run("second", "0.25")
    shutil.copytree(tmp_path / "second", tmp_path / "first", dirs_exist_ok=True)
    assert run("first", "3", "0.25") == ["6", "0.5", "2"]


INTERPRETED = """
import numpy as np
import nonmarkov as nm

np.seterr(over="ignore")  # The random numbers wrap around on purpose.
print(nm.learn("tiger", "window(2)", steps=500).visits.tolist())
for mode in ("exact", "shared"):
    print(nm.learn("ordering:products=2", steps=100, mode=mode).curve.reward.round(9).tolist())
"""


def test_interpreted_kernels_learn_as_compiled_ones_do():
    def run(is_interpreted):
        settings = {"NUMBA_DISABLE_JIT": str(int(is_interpreted))}
        command = [sys.executable, "-c", INTERPRETED]
        return subprocess.check_output(command, env=os.environ | settings, text=True)

    assert run(True) == run(False)
