"""The part of a gravity or magnetic field that comes from beyond the mesh."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from ..arrays import Floats
from ..errors import InputError
from ..progress import Progress
from .surveys import InducingField, Survey

TRENDS = ("none", "level", "plane", "automatic")
MOST_MILLIGALS = 1000  # of any anomaly on Earth


def without_regional(survey: Survey, field: InducingField | None, trend: str, unit: str, progress: Progress) -> Survey:
    """With no inducing `field`, the readings are of gravity."""
    if trend not in TRENDS:
        raise InputError(f"There is no trend '{trend}', only {', '.join(TRENDS)}.")
    typical = np.median(survey.values)
    if field and typical > field.strength / 2:
        progress.info(f"The readings are of the whole field, so the inducing {field.strength:g} nT is taken off.")
        survey = replace(survey, values=survey.values - field.strength)
    if not field and abs(typical) > MOST_MILLIGALS:
        raise InputError(
            f"The readings of '{survey.name}' are about {typical:,.0f}, which is no anomaly in mGal. Give the Bouguer "
            "anomaly, and if it is in another unit, say so in its heading, as in 'Bouguer_uGal'."
        )
    if trend == "none":
        return survey
    regional = regional_trend(survey, int(trend == "plane"))
    # An anomaly's own flanks lift the rim too, and taking them off would take mass from the body.
    if trend == "automatic" and abs(regional[0]) <= survey.span():
        return survey
    amount = (
        f"plane of {regional.min():.4g} to {regional.max():.4g}" if trend == "plane" else f"level of {regional[0]:.4g}"
    )
    progress.info(f"Removed a regional {amount} {unit}.")
    return replace(survey, values=survey.values - regional)


def regional_trend(survey: Survey, degree: int) -> Floats:
    """A level or a plane, fitted robustly to the outer third of the readings, where the target's anomaly has faded."""
    offsets = survey.places[:, :2] - survey.places[:, :2].mean(0)
    offsets /= offsets.std(0).clip(min=1e-3 * offsets.std())
    reach = np.abs(offsets).max(1)
    rim = reach >= np.quantile(reach, 2 / 3)
    terms = np.column_stack([np.ones(len(offsets)), offsets])[:, : 1 + 2 * degree]

    def residuals(weights: Floats) -> Floats:
        return terms[rim] @ weights - survey.values[rim]

    start = np.linalg.lstsq(terms[rim], survey.values[rim], rcond=None)[0]
    return terms @ optimize.least_squares(residuals, start, loss="soft_l1", f_scale=survey.span() / 50).x
