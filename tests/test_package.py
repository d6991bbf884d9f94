import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mne_luna

ROOT = Path(mne_luna.__file__).parent
LAYERS = ["utils", "viz", "model", "channels", "windows", "io", "runtime", "inference", "dataset"]
LAYERS += ["training", "decoding", "exporting", "workflows", "commands"]


def imports(root, layer):
    """Yield the full name of everything that a layer, at any depth, imports."""
    for path in (root / layer).rglob("*.py"):
        package = ".".join(path.relative_to(root.parent).parts[:-1])
        tree = ast.parse(path.read_text(encoding="utf-8"))
        # Figures name the types of what they draw, in imports that never run.
        tree.body = [n for n in tree.body if ast.unparse(getattr(n, "test", n)) != "TYPE_CHECKING"]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_downward(root, layer):
    """Return our names that a layer may not import. The package itself leads to every layer."""
    allowed = {"__version__", *LAYERS[: LAYERS.index(layer) + 1]}
    ours = (f"{name}." for name in imports(root, layer) if name.partition(".")[0] == "mne_luna")
    return {name for name in ours if name.split(".")[1] not in allowed}


def test_imports_point_up_the_layers():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)
    assert [imports_downward(ROOT, layer) for layer in LAYERS[:-1]] == [set()] * (len(LAYERS) - 1)


@pytest.mark.parametrize(
    "line",
    [
        "from ...io import tables",
        "from ... import io",
        "from mne_luna.io.tables import Row",
        "from mne_luna import embed",
        "import mne_luna",
        "def late():\n    import mne_luna.io",
    ],
)
def test_an_import_down_the_layers_is_seen(tmp_path, line):
    (folder := tmp_path / "mne_luna/model/nested").mkdir(parents=True)
    (folder / "module.py").write_text(f"from .. import luna\nfrom ...utils import files\n{line}")
    assert len(imports_downward(tmp_path / "mne_luna", "model")) == 1


def test_only_the_runtime_starts_threads():
    users = [layer for layer in LAYERS if "concurrent" in " ".join(imports(ROOT, layer))]
    assert users == ["runtime"]


def test_no_private_name_is_imported_from_mne():
    names = [name for layer in LAYERS for name in imports(ROOT, layer) if name.startswith("mne.")]
    assert names
    assert [name for name in names if "._" in name] == []


@pytest.mark.parametrize(
    ("used", "absent"),
    [("__version__", "torch"), ("inspect_files", "torch"), ("Luna", "mne")],
)
def test_imports_are_lazy(used, absent):
    script = f"import sys, mne_luna; mne_luna.{used}; assert {absent!r} not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
