"""Every public name is fully documented, and its example runs."""

import doctest
import inspect
import re
import shutil
from functools import reduce
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest

import mne_luna

from .labelled import rhythmic_raw

DOC = Path(__file__).parents[1] / "doc"
CHANNELS = ["F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2"]
NAMES = [name for name in mne_luna.__all__ if name not in ("viz", "__version__")]
NAMES += [f"viz.{name}" for name in mne_luna.viz.__all__]


def find(name):
    return reduce(getattr, name.split("."), mne_luna)


def methods():
    """Yield the methods of ours that the pages of the classes show."""
    template = (DOC / "_templates/autosummary/class.rst").read_text(encoding="utf-8")
    hidden = re.search(r":exclude-members: (.*)", template)[1].split(", ")
    for owner in (name for name in NAMES if inspect.isclass(find(name))):
        for name, method in inspect.getmembers(find(owner), inspect.isfunction):
            if method.__module__.startswith("mne_luna") and name[0] != "_" and name not in hidden:
                yield f"{owner}.{name}"


def sections(public):
    summary, *rest = re.split(r"\n\n([\w ]+)\n-{3,}\n", inspect.cleandoc(public.__doc__ or ""))
    return {"Summary": summary, **dict(zip(rest[::2], rest[1::2], strict=True))}


def described(section):
    """Return the names in a section that have both a type and a description."""
    entries = re.findall(r"^\**(\w[\w, ]*) : \S.*\n {4}\S", section, re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


def test_the_api_page_lists_every_public_name():
    page = (DOC / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^ {3}([\w.]+)$", page, re.MULTILINE)) == sorted(NAMES)


@pytest.mark.parametrize("name", [*NAMES, *methods()])
def test_docstring_is_complete(name):
    public = find(name)
    found, signature = sections(public), inspect.signature(public)
    parameters, listed = signature.parameters.keys() - {"self"}, found.get("Parameters", "")
    assert found["Summary"].partition("\n")[0].endswith(".")
    if inspect.isclass(public) and not listed:  # a result, which users do not construct
        assert name == "Stream" or parameters == described(found["Attributes"])
    else:
        assert parameters == described(listed)
    if not inspect.isclass(public) and signature.return_annotation not in (None, "None"):
        assert described(found["Returns"])
    for other in found["See Also"].splitlines():
        assert find(other.removeprefix("mne_luna.")) is not public
    assert name not in NAMES or ">>> " in found["Examples"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("study"), ["file,subject,group"]
    (folder / "recordings").mkdir()
    for subject in range(1, 7):
        raw = rhythmic_raw([subject % 2], 20, CHANNELS, seed=subject, verbose=False)
        raw.export(folder / f"recordings/s{subject}.edf", verbose="error")
        rows.append(f"s{subject}.edf,{subject},{['control', 'patient'][subject % 2]}")
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder


@pytest.fixture
def namespace(study, tmp_path, monkeypatch):
    """Provide what doc/api.md says that the examples may use."""
    monkeypatch.chdir(shutil.copytree(study, tmp_path / "study"))
    blocks = np.tile(["rest", "task"], 6)
    raw = rhythmic_raw(np.arange(12) % 2, 10, CHANNELS)
    raw.set_annotations(mne.Annotations(10 * np.arange(12), 10, blocks))
    epochs = mne.make_fixed_length_epochs(raw, 2, preload=True)
    data = {"raw": raw, "epochs": epochs, "y": blocks.repeat(5)}
    yield data | {"subjects": np.arange(1, 7).repeat(10), "np": np, "mne_luna": mne_luna}
    plt.close("all")


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("name", [*NAMES, *(m for m in methods() if ">>>" in find(m).__doc__)])
def test_example_runs(name, namespace):
    test = doctest.DocTestParser().get_doctest(find(name).__doc__, namespace, name, None, None)
    skipped = [one.source for one in test.examples if one.options.get(doctest.SKIP)]
    assert all("fetch_weights(" in source for source in skipped)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append).failed, "".join(report)
