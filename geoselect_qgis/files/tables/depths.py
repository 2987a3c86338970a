"""Depths down holes, in the unit of the collars' coordinates."""

from collections.abc import Mapping, Sequence

from ...engine import InputError
from ...engine.arrays import Floats
from ...engine.evidence.units import Unit, length_ratio, unit_named
from ..rasters.grid import metres_in
from .columns import Columns
from .features import Features


class Depths:
    """`tables` gives each table's columns of depths. `crs` is the output's.

    A column that states no unit is in `unit`, or else in `scale` map units, or else in the unit of the collars.
    """

    def __init__(
        self, collars: Features, crs: str, tables: Mapping[Columns, Sequence[str]], unit: str, scale: float
    ) -> None:
        of_collars = collars.xy_unit or metres_in(collars.crs or crs)
        self._per = metres_in(crs) if crs else of_collars
        if unit:
            given = unit_named(unit)
            if not (given and given.is_length):
                raise InputError(f"There is no unit of depth '{unit}', only m and ft.")
            self._unstated = given.size
        elif scale != 1:
            self._unstated = scale * self._per
        else:
            self._unstated = of_collars
            _require_no_doubt(tables, of_collars, is_certain=bool(crs or collars.xy_unit))

    def __call__(self, columns: Columns, *titles: str) -> list[Floats]:
        stated = _shared_unit(columns, titles)
        return [columns.lengths(title, stated.size if stated else self._unstated, self._per) for title in titles]


def _shared_unit(columns: Columns, titles: Sequence[str]) -> Unit | None:
    """FROM and TO share a unit that only one of them states."""
    return next(filter(None, map(columns.length_unit, titles)), None)


def _require_no_doubt(tables: Mapping[Columns, Sequence[str]], of_collars: float, is_certain: bool) -> None:
    """Once one table is in another unit than the collars, a length that states none could be in either."""
    units = {columns: _shared_unit(columns, titles) for columns, titles in tables.items()}
    for columns, unit in units.items():
        if not unit or length_ratio(unit.size, of_collars) == 1:
            continue
        fact = f"The depths of '{columns.table.name}' are in {unit.name}"
        if not is_certain:
            raise InputError(f"{fact}, so give the collars' CRS, or choose DEPTH_UNIT if they are in metres.")
        for other in (each for each, own in units.items() if own is None):
            raise InputError(
                f"{fact}, unlike the collars, and '{tables[other][0]}' of '{other.table.name}' could be in either "
                "unit, so choose DEPTH_UNIT."
            )
