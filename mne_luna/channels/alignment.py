"""Checking given positions against what their names say, and fitting the template to them."""

from typing import NamedTuple

import numpy as np

from ..utils.checks import listing
from .montages import TEMPLATE, Positions, template

HEAD_RADIUS = 0.1
# MNE's own 10-20 montages and public datasets lie within 4 cm and 15° of the template,
# once centred and scaled.
MAX_MISFIT = 0.055
MAX_TURN_DEGREES = 22.0
_ORIGINS = np.array([[0, 0, 0], [0, 0.015, 0.04]])  # between the ears, and the head's centre
REMEDY = f"Correct them, or pass montage={TEMPLATE!r} to place the channels by their names alone."


class Fit(NamedTuple):
    """The shift, scale and turn that bring given points nearest to expected ones."""

    given_centre: np.ndarray
    expected_centre: np.ndarray
    scale: float
    turn: np.ndarray

    def to_expected(self, points: np.ndarray) -> np.ndarray:
        return (points - self.given_centre) @ self.turn * self.scale + self.expected_centre

    def to_given(self, points: np.ndarray) -> np.ndarray:
        return (points - self.expected_centre) @ self.turn.T / self.scale + self.given_centre


def in_metres(given: Positions) -> tuple[Positions, str | None]:
    """Undo a unit that is off by powers of ten; return the positions and what was done."""
    points = np.array(list(given.values()))
    radius = np.median(np.linalg.norm(points, axis=1))
    factor = 10.0 ** -np.round(np.log10(radius / HEAD_RADIUS))
    points = points * factor
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    if far := [name for name, d in zip(given, distances, strict=True) if d > 4 * HEAD_RADIUS]:
        raise ValueError(
            f"The positions of {listing(far)} are far off the head compared with the other "
            f"channels, perhaps because they are in another unit. {REMEDY}"
        )
    if len(points) > 2 and np.ptp(points, axis=0).max() < 1e-4:
        raise ValueError(f"All channels have the same position. {REMEDY}")
    note = f"The positions were not in metres and were multiplied by {factor:g}."
    return dict(zip(given, points, strict=True)), None if factor == 1 else note


def upright(given: Positions, expected: Positions) -> tuple[Positions, str | None]:
    """Undo a turn or mirroring, if that clearly brings the given to the expected places."""
    points, targets = _paired(given, expected)
    as_is, turned = fit(points, targets, turn=False), fit(points, targets, mirror=True)
    if as_is is None or turned is None:
        return given, None
    before, after = (_misfits(f, points, targets) for f in (as_is, turned))
    mirrored = np.linalg.det(turned.turn) < 0
    degrees = np.degrees(np.arccos(np.clip((np.trace(turned.turn) - 1) / 2, -1, 1)))
    helps = after.mean() < 0.6 * before.mean() and after.max() < MAX_MISFIT
    if not (helps and (mirrored or degrees > MAX_TURN_DEGREES)):
        return given, None
    how = "mirrored" if mirrored else f"turned by {degrees:.0f}°"
    note = f"The positions were {how} relative to the channel names, and have been corrected."
    return {name: turned.to_expected(xyz) for name, xyz in given.items()}, note


def check_against_names(given: Positions, expected: Positions) -> None:
    """Refuse positions that lie far from where their names say."""
    points, targets = _paired(given, expected)
    if not len(points):
        return
    best = fit(points, targets, turn=False) or Fit(points.mean(0), targets.mean(0), 1.0, np.eye(3))
    if len(points) == 1:  # any shift would fit it, so allow just the usual origins
        shifts = [Fit(np.zeros(3), origin, 1.0, np.eye(3)) for origin in _ORIGINS]
        best = min(shifts, key=lambda shift: _misfits(shift, points, targets)[0])
    misfits = dict(zip(expected, _misfits(best, points, targets), strict=True))
    if wrong := [name for name in misfits if misfits[name] > MAX_MISFIT]:
        wrong.sort(key=lambda name: -misfits[name])
        raise ValueError(
            f"The positions of {listing(wrong)} lie up to {100 * misfits[wrong[0]]:.0f} cm from "
            f"where their names say. They may be swapped, turned or mirrored. {REMEDY}"
        )


def template_beside(given: Positions, expected: Positions) -> Positions | None:
    """Return the template on the head of the given positions, if that can be told."""
    electrodes = np.array(list(template().values()))
    if best := fit(*_paired(given, expected)):
        return dict(zip(template(), best.to_given(electrodes), strict=True))
    # With too few names to fit, the positions must lie on the template's scalp as they are.
    points = np.array(list(given.values()))
    gaps = np.linalg.norm(points[:, None] - electrodes, axis=-1).min(1)
    near_names = all(np.linalg.norm(given[n] - expected[n]) < 0.02 for n in expected)
    return template() if near_names and np.median(gaps) < 0.02 else None


def fit(
    points: np.ndarray, targets: np.ndarray, *, turn: bool = True, mirror: bool = False
) -> Fit | None:
    """Fit by least squares, or return None if the targets are too few or nearly in line."""
    if len(points) < 4:
        return None
    x, y = points - points.mean(0), targets - targets.mean(0)
    if np.linalg.svd(y, compute_uv=False)[1] < 0.015 * np.sqrt(len(y)) or not x.any():
        return None
    u, _, vt = np.linalg.svd(x.T @ y)
    if not mirror:
        u[:, -1] *= np.sign(np.linalg.det(u @ vt))
    scale = float(np.linalg.norm(y) / np.linalg.norm(x))
    return Fit(points.mean(0), targets.mean(0), scale, u @ vt if turn else np.eye(3))


def _paired(given: Positions, expected: Positions) -> tuple[np.ndarray, np.ndarray]:
    pairs = np.array([(given[name], xyz) for name, xyz in expected.items()]).reshape(-1, 2, 3)
    return pairs[:, 0], pairs[:, 1]


def _misfits(best: Fit, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.norm(best.to_expected(points) - targets, axis=1)
