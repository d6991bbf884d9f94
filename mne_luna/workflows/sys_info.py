"""What a bug report needs to know about the machine."""

import platform
import re
import sys
from importlib import metadata
from typing import TextIO

import torch

from .. import __version__
from ..runtime.devices import REDUCED, has_arithmetic
from ..runtime.weights import NAMES, expected_path
from ..utils.logs import as_text


def sys_info(fid: TextIO | None = None) -> None:
    """Print the software versions, the hardware and the installed weights, for a bug report.

    Parameters
    ----------
    fid : file-like | None
        Where to print; by default, the standard output.

    See Also
    --------
    mne_luna.check

    Examples
    --------
    >>> mne_luna.sys_info()
    platform ...
    """
    name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    abilities = [torch.backends.cpu.get_cpu_capability(), *filter(has_arithmetic, REDUCED)]
    gpus = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    rows = [
        ["platform", platform.platform()],
        ["python", platform.python_version()],
        ["processor", f"{name} ({', '.join(abilities)}), {torch.get_num_threads()} threads"],
        ["gpus", ", ".join(f"{g.name} ({g.total_memory / 1e9:.0f} GB)" for g in gpus) or "none"],
        ["mne-luna", __version__],
    ]
    own = next(iter(metadata.distributions(name="mne-luna")), None)
    required = [line for line in (own and own.requires) or [] if "extra" not in line]
    for package in [*(re.split(r"[^\w.-]", line)[0] for line in required), "pandas"]:
        found = next(iter(metadata.distributions(name=package)), None)
        rows.append([package, found.version if found else "not installed"])
    for size in NAMES:
        path = expected_path(size)
        rows.append([f"{size} weights", str(path) if path.is_file() else f"not fetched ({path})"])
    print(as_text(rows), file=fid or sys.stdout)
