import ast
import subprocess
import sys
from pathlib import Path

import pytest

import nonmarkov as nm

PACKAGE = Path(nm.__file__).parent
LAYERS = [
    *("saving", "processes", "states", "actions", "agents", "planning", "learning", "checking"),
    *("discovery", "experience", "offline", "problems", "sources", "wrappers"),
    *("api", "report", "sweeping", "cli"),
]


def test_importing_loads_nothing_heavy():
    script = "import sys, nonmarkov.cli; print(*{'numba', 'numpy', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []


def test_every_public_name_loads():
    assert all(getattr(nm, name) for name in nm.__all__)
    assert not hasattr(nm, "solv")


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    later = set(LAYERS[LAYERS.index(layer) + 1 :])
    for file in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("nonmarkov."):
                assert node.module.split(".")[1] not in later, f"{file}:{node.lineno}"
