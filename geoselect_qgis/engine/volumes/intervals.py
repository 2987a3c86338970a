"""One hole's intervals from several tables, merged."""

import numpy as np

from ..arrays import Floats, Ints

SAME_DEPTH = 1e-4


def merged(main: Floats, logs: list[Floats]) -> tuple[Floats, Ints]:
    """From rows of (from, to) to the pieces, and (piece, table): the row that covers each, or -1.

    Every main interval is kept, cut where a log changes. Logged ground outside them is added.
    """
    changes = _distinct(np.concatenate([log.ravel() for log in logs]))
    pieces: list[tuple[float, float, int]] = []
    for row, (start, end) in enumerate(main.tolist()):
        first, last = np.searchsorted(changes, [start + SAME_DEPTH, end - SAME_DEPTH])
        depths = [start, *changes[first:last].tolist(), end]
        pieces += zip(depths, depths[1:], [row] * len(depths), strict=False)
    ends = _distinct(np.r_[changes, main.ravel()])
    middles = (ends[:-1] + ends[1:]) / 2
    only_logged = (_covering(main, middles) < 0) & np.any([_covering(log, middles) >= 0 for log in logs], 0)
    pieces += [(ends[index], ends[index + 1], -1) for index in np.flatnonzero(only_logged)]
    table = np.array(sorted(pieces)).reshape(-1, 3)
    covering = [_covering(log, table[:, :2].mean(1)) for log in logs]
    return table[:, :2], np.column_stack([table[:, 2].astype(int), *covering])


def _distinct(depths: Floats) -> Floats:
    depths = np.sort(depths)
    return depths[np.diff(depths, prepend=-np.inf) > SAME_DEPTH]


def _covering(spans: Floats, depths: Floats) -> Ints:
    """Where intervals overlap, the shortest, as a vein within its host."""
    order = np.argsort(depths)
    rows = np.full(len(depths), -1)
    bounds = np.searchsorted(depths[order], spans)
    for row in np.argsort(spans[:, 0] - spans[:, 1], kind="stable"):
        rows[order[slice(*bounds[row])]] = row
    return rows
