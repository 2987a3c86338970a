"""IP readings, made ready to be inverted on their DC survey's resistivity."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from ..errors import InputError
from ..progress import Progress
from .electrodes import SAME_PLACE, numbered, same_arrays
from .surveys import ErrorModel, Survey

ERROR_PERCENT = 5  # of a reading that comes without an error
SECONDARY = "V/A"  # the unit of secondary voltages


def of_one_kind(ip: Survey, secondary: Mask, dc: Survey, progress: Progress) -> Survey:
    """With its unit. In a mixture, the `secondary` voltages become chargeabilities by their DC readings."""
    if secondary.all():
        return replace(ip, unit=SECONDARY)
    is_in_millivolts = np.quantile(np.abs(ip.values[~secondary]), 0.95) > 1
    unit = ip.unit or ("mV/V" if is_in_millivolts else "V/V")
    if not secondary.any():
        return replace(ip, unit=unit)
    rows, signs = same_arrays(ip.places, dc.places)
    voltages = np.where(rows >= 0, signs * dc.values[rows], 0)
    if lacking := np.sum(secondary & (voltages == 0)):
        raise InputError(
            f"'{ip.name}' mixes IPTYPE 1 and 2, and {lacking:,} of its secondary voltages have no reading in "
            f"'{dc.name}' to turn them into chargeabilities."
        )
    scales = np.ones(len(secondary))
    scales[secondary] = (1000 if is_in_millivolts else 1) / voltages[secondary]
    progress.info(
        f"{secondary.sum():,} secondary voltages of '{ip.name}' are turned into chargeabilities like the rest."
    )
    return replace(ip, values=ip.values * scales, errors=ip.errors * np.abs(scales), unit=unit)


def with_ip_errors(ip: Survey, errors: ErrorModel, progress: Progress) -> Survey:
    secondary = ip.unit == SECONDARY
    progress.info(f"The IP readings are in {ip.unit}, and the chargeability in {'V/V' if secondary else ip.unit}.")
    floor = np.quantile(np.abs(ip.values), 0.1) / 10 if secondary else ip.span() / 50
    return errors.applied(ip, ERROR_PERCENT, floor, ip.unit, progress)


def on_dc_electrodes(ip: Survey, dc: Survey, electrodes: Floats, progress: Progress) -> tuple[Survey, Ints]:
    """IP may lack some of DC's readings, or have others, but it must come from the same electrodes."""
    numbered(ip)
    axes = 2 if np.isnan(electrodes[:, 2]).any() or np.isnan(ip.places).any() else 3
    distances, arrays = KDTree(electrodes[:, :axes]).query(ip.places[..., :axes])
    known = (distances <= 4 * SAME_PLACE).all(1)
    if known.mean() < 0.9:
        raise InputError(
            f"'{ip.name}' and '{dc.name}' are not of the same survey: {np.sum(~known):,} of {len(known):,} IP readings "
            "use electrodes that no DC reading does."
        )
    if not known.all():
        progress.warn(f"{np.sum(~known)} IP readings use electrodes that no DC reading does, and are left out.")
    return ip.of(np.flatnonzero(known)), arrays[known]
