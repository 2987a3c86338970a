"""An inversion's readings beside what its model predicts."""

from collections.abc import Sequence

import numpy as np

from ..engine.arrays import Floats
from ..engine.inversion.chargeability import SECONDARY
from ..engine.inversion.electrodes import geometric_factors, pseudo_depths, same_arrays
from ..engine.inversion.results import Inverted
from ..files.rasters.grid import metres_in
from ..files.surveys.anomalies import INDUCING
from ..files.tables.features import Features
from ..files.vectors import point_z


def predicted_points(results: Inverted | Sequence[Inverted]) -> Features:
    """List an inversion's readings beside what its model predicts, as points with Z.

    They can be filtered, and given back as the readings of another run.

    Parameters
    ----------
    results : Inverted or sequence of Inverted
        What `invert_gravity`, `invert_magnetics` or `invert_dc_ip` returned.

    Returns
    -------
    Features
        With `observed`, `predicted`, `error`, their difference in errors as `misfit`, and 1 in `wild` for a reading
        that was left out. Those of IP start with `ip`, and DC readings lie at their arrays' depths of investigation.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.MagneticSettings(workflows.Meshing(cell_size=50), iterations=2)
    >>> points = workflows.predicted_points(workflows.invert_magnetics("magnetics.obs", "again.tif", settings=quick))
    >>> list(points.columns)[:4]
    ['observed', 'predicted', 'error', 'misfit']
    """
    first, *others = [results] if isinstance(results, Inverted) else results
    places = first.survey.places
    columns = _fit(first, ("observed", "predicted", "error", "misfit", "wild"))
    if places.ndim == 2:
        columns["clearance"] = places[:, 2] - first.ground
        for name in INDUCING if first.inducing else ():
            columns[name] = np.full(len(places), float(getattr(first.inducing, name)))
        return _features(places, columns, first.volume.crs)
    ground = first.ground
    factors = geometric_factors(places, metres_in(first.volume.crs))
    columns |= {"rho": columns["observed"] * factors, "rho_pred": columns["predicted"] * factors}
    for ip in others:
        rows, signs = same_arrays(ip.survey.places, places)
        # A repeated reading, or one that DC lacks, gets a row of its own.
        alone = (rows < 0) | ~np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
        rows[alone], signs[alone] = len(places) + np.arange(alone.sum()), 1
        places, ground = np.vstack([places, ip.survey.places[alone]]), np.r_[ground, ip.ground[alone]]
        columns = {name: np.r_[values, np.full(alone.sum(), np.nan)] for name, values in columns.items()}
        for name, values in _fit(ip, ("ip", "ip_pred", "ip_error", "ip_misfit", "ip_wild")).items():
            columns[name] = np.full(len(places), np.nan)
            columns[name][rows] = values * (
                signs if ip.unit == SECONDARY and name in ("ip", "ip_pred", "ip_misfit") else 1
            )
        columns["ip_unit"] = np.full(len(places), ip.unit)
    columns |= {"abmn"[each] + "xyz"[axis]: places[:, each, axis] for each, axis in np.ndindex(4, 3)}
    middles = places.mean(1)
    middles[:, 2] = np.minimum(middles[:, 2], ground) - pseudo_depths(places)
    return _features(middles, columns, first.volume.crs)


def _fit(result: Inverted, names: Sequence[str]) -> dict[str, Floats]:
    survey = result.survey
    values = survey.values, result.predicted, survey.errors, result.residuals, result.fit.wild.astype(float)
    return dict(zip(names, values, strict=True))


def _features(places: Floats, columns: dict[str, Floats], crs: str) -> Features:
    cells = {
        name: [None if each != each else int(each) if name.endswith("wild") else each for each in values.tolist()]
        for name, values in columns.items()
    }
    return Features("predicted", [point_z(*place) for place in places.tolist()], crs, cells)
