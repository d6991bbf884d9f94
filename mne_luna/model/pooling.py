"""The segments of time over which a latent is averaged."""

import numpy as np

from ..utils.checks import check_choice, check_count

# Finer segments decode cued trials better, up to one for each patch.
AUTO_SEGMENTS, AUTO_FEATURES = 32, 8192

Pool = str | int | None


def segment_edges(pool: Pool, n_patches: int) -> np.ndarray:
    """Return the patch indices that bound the time segments of a ``pool=`` argument."""
    if pool is None:
        return np.arange(n_patches + 1)
    if isinstance(pool, str):
        if pool != "mean":
            raise ValueError(f"pool must be 'mean', a number of segments or None, got {pool!r}.")
        pool = 1
    check_count("pool", pool)
    if pool > n_patches:
        raise ValueError(
            f"pool={pool} asks for more segments than a window has patches. Pass at most "
            f"{n_patches}, or use longer windows."
        )
    return np.arange(pool + 1) * n_patches // pool


def count_segments(pool: str | int, n_patches: int, width: int) -> int:
    """Return the segments of an estimator's ``pool=``, which are never more than the patches."""
    if isinstance(pool, str):
        check_choice("pool", pool, ["auto", "mean"])
        pool = min(AUTO_SEGMENTS, max(1, AUTO_FEATURES // width)) if pool == "auto" else 1
    check_count("pool", pool)
    return min(int(pool), n_patches)
