"""Random synthetic blocks whose fields Harmonica computes: what is recovered, and what spoiled readings change."""

from dataclasses import replace

import harmonica
import numpy as np
from threadpoolctl import threadpool_limits

from geoselect_qgis.core.arrays import generator
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.inversion.potential_fields import PotentialFieldSettings, invert_readings
from geoselect_qgis.inversion.results import Control, Inverted
from geoselect_qgis.inversion.surveys import InducingField, Survey
from geoselect_qgis.volumes.mesh import Volume

BLOCKS = 12


def solved(survey: Survey, field: InducingField | None, compact: bool = False) -> Inverted:
    settings = PotentialFieldSettings(control=Control(compact))
    return invert_readings(survey, field, np.zeros((1, 3)), None, settings, SILENT)


def spoiled(survey: Survey, random: np.random.Generator) -> Survey:
    """With its errors understated fivefold, and 2 % of it out by 0.3 to 1 times its range."""
    values = survey.values.copy()
    wild = random.choice(len(values), round(len(values) / 50), replace=False)
    values[wild] += random.choice([-1, 1], len(wild)) * random.uniform(0.3, 1, len(wild)) * np.ptp(values)
    return replace(survey, values=values, errors=survey.errors / 5)


def likeness(first: Volume, second: Volume) -> float:
    pair = np.array([first.onto(second.mesh).values.ravel(), second.values.ravel()])
    return float(np.corrcoef(pair[:, ~np.isnan(pair).any(0)])[0, 1])


def one_block(is_magnetic: bool, random: np.random.Generator) -> dict[str, float]:
    """A cube of 150 to 250 m, centred 0.9 to 1.5 sides down, under 441 readings with 0.5 to 2 % of noise."""
    side = random.uniform(150, 250)
    centre = np.array([*random.uniform(-120, 120, 2), -side * random.uniform(0.9, 1.5)])
    prism = np.column_stack([centre - side / 2, centre + side / 2]).ravel()
    axis = np.linspace(-1, 1, 21) * random.uniform(500, 700)
    places = np.array([(x, y, 0.0) for x in axis for y in axis]) + np.array([0, 0, random.uniform(1, 50)])
    field = InducingField(random.choice([-1, 1]) * random.uniform(25, 85), random.uniform(-25, 25), 50_000)
    if is_magnetic:
        along = np.array(harmonica.magnetic_angles_to_vec(1, field.inclination, field.declination))
        magnetisation = 0.05 * field.strength * 1e-9 / (4e-7 * np.pi) * along
        contrast, values = 0.05, along @ harmonica.prism_magnetic(places.T, prism, magnetisation[:, None], "b")
    else:
        contrast, values = 0.5, harmonica.prism_gravity(places.T, prism, 500, "g_z")
    errors = np.full(len(values), random.uniform(0.005, 0.02) * np.abs(values).max())
    survey, earth = Survey("block", places, random.normal(values, errors), errors), field if is_magnetic else None
    found = {}
    for style, compact in (("compact", True), ("smooth", False)):
        volume = solved(survey, earth, compact).volume
        amounts = volume.values * -np.diff(volume.mesh.z)[:, None, None] * np.prod(volume.mesh.cell_size)
        cells = np.flatnonzero(volume.values >= volume.values.max() / 2)
        middle = np.average(volume.mesh.centres(cells), 0, amounts.ravel()[cells])
        found[f"{style}: the centre's error, in depths"] = np.linalg.norm(middle - centre) / -centre[2]
        found[f"{style}: mass or moment, against the truth"] = amounts.sum() / (contrast * side**3)
        found[f"{style}: peak, against the contrast"] = volume.values.max() / contrast
    survey = spoiled(survey, random)
    result = solved(survey, earth)
    with threadpool_limits(1):
        alone = solved(survey, earth)
    return found | {
        "spoiled: correlation with the honest model": likeness(result.volume, volume),
        "spoiled: the errors' factor": result.error_factor,
        "spoiled: wild readings, of 9": result.fit.wild.sum(),
        "spoiled: greatest change on one thread, in per cent of the peak": 100
        * np.abs(alone.volume.values - result.volume.values).max()
        / result.volume.values.max(),
    }


if __name__ == "__main__":
    for kind in ("gravity", "magnetics"):
        rows = [one_block(kind == "magnetics", generator(seed, kind)) for seed in range(BLOCKS)]
        print(f"{kind}: the median and range of {BLOCKS} blocks")
        for name in rows[0]:
            low, middle, high = np.quantile([row[name] for row in rows], [0, 0.5, 1])
            print(f"  {name}: {middle:.3f} ({low:.3f} to {high:.3f})", flush=True)
