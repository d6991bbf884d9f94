import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mne_luna

ROOT = Path(mne_luna.__file__).parent
LAYERS = [
    "utils",
    "viz",
    "model",
    "inputs",
    "inference",
    "datasets",
    "training",
    "decoding",
    "workflows",
    "commands",
]


def imports(layer):
    for path in (ROOT / layer).rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        # Figures name the types of what they draw, in imports that never run.
        tree.body = [n for n in tree.body if ast.unparse(getattr(n, "test", n)) != "TYPE_CHECKING"]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                prefix = "." * node.level + (f"{node.module}." if node.module else "")
                yield from (prefix + alias.name for alias in node.names)


def test_imports_point_up_the_layers():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)
    for index, layer in enumerate(LAYERS):
        used = {name.split(".")[2] for name in imports(layer) if name.startswith("..")}
        assert used <= {"__version__", *LAYERS[:index]}, layer


def test_no_private_name_is_imported_from_mne():
    names = [name for layer in LAYERS for name in imports(layer) if name.startswith("mne")]
    assert names
    assert [name for name in names if "._" in name] == []


@pytest.mark.parametrize(
    ("used", "absent"),
    [("__version__", "torch"), ("resolve_channels", "torch"), ("Luna", "mne")],
)
def test_imports_are_lazy(used, absent):
    script = f"import sys, mne_luna; mne_luna.{used}; assert {absent!r} not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
