"""Warnings, progress bars, versions and tables, in MNE's manner."""

import html
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock

import mne.utils

_global_state = RLock()


def versions() -> dict[str, str]:
    """Return the versions of the packages that a result depends on."""
    return {name: str(sys.modules[name].__version__) for name in ("mne_luna", "mne", "torch")}


def warn(message: str) -> None:
    """Warn at the user's own line, unless MNE's log level hides warnings."""
    mne.utils.warn(message, module="mne_luna", ignore_namespaces=("mne", "mne_luna"))


@contextmanager
def holding_log_level(level: str | None) -> Iterator[None]:
    """Set MNE's log level, and keep our other threads from changing it or the warning filters.

    Both are global, so threads that restored them in the wrong order would leave them changed.
    """
    with _global_state, mne.use_log_level(level):
        yield


def progress_bar(total: int, message: str, unit: str) -> mne.utils.ProgressBar:
    """Return a bar that appears only once the work has lasted a while.

    Do not enter it with ``with``: that is for parallel jobs, and keeps resetting the count.
    """
    return mne.utils.ProgressBar(total, mesg=message, unit=unit, mininterval=0.2, delay=2)


def as_text(rows: Sequence[Sequence[str]]) -> str:
    """Lay a table out in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_html(rows: Sequence[Sequence[object]]) -> str:
    """Mark a table up, with its first row as the header."""
    lines = (
        "".join(f"<{tag}>{html.escape(str(cell).strip())}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    )
    return f"<table class='table table-sm'><tr>{'</tr><tr>'.join(lines)}</tr></table>"
