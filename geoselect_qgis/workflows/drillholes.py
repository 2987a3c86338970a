"""Collar, survey and interval tables as points in three dimensions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.arrays import Floats
from ..engine.evidence.assays import Negatives
from ..engine.evidence.readings import NO_RESULT, is_number
from ..engine.evidence.units import METRE, without_unit
from ..engine.volumes.desurvey import directions, offsets_at
from ..files.tables.columns import Columns, require_known
from ..files.tables.depths import Depths
from ..files.tables.features import Features
from ..files.tables.headings import DRILLHOLE, Placing, bare_heading, column_like
from ..files.tables.roles import MEASURED, Role
from ..files.vectors import FeaturesLike, as_features, places_of, point_z
from ..files.volumes.geotiff import flat_crs

NO_POSITION = (-99, -999, -999.9, -999.99, 9999, 99999, 999999)
SURVEY_KEYS = ("hole", "dip")  # the two columns by which each table's header is found
INTERVAL_KEYS = ("hole", "to")


@dataclass(frozen=True)
class Desurveying:
    """How to read drillhole tables.

    Parameters
    ----------
    columns : mapping of str to str
        Headings that are not the usual ones, by role: hole, x, y, z, depth, dip, azimuth, from and to.
    crs : str
        The output's, and that of collars which have none, such as "EPSG:32610".
    dip_down : str
        The sign of a hole that goes down: "negative", "positive", or "automatic" for the commoner.
    depth_scale : float
        Map units to a unit of depth: 0.3048 for depths in feet and coordinates in metres.
    depth_unit : str
        "m" or "ft", in place of `depth_scale`. Either is only for columns that do not state their own unit.
    negatives : bool or "missing", optional
        Whether -2 means "below 2", is a reading, or stands for no result. By default, decided for each column.
    meanings : mapping of str to str
        What columns are, by heading, as in the parameter COLUMNS.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> in_feet = workflows.Desurveying(columns={"hole": "DDH_NAME"}, depth_scale=0.3048)
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    crs: str = ""
    dip_down: str = "automatic"
    depth_scale: float = 1.0
    depth_unit: str = ""
    negatives: Negatives = None
    meanings: Mapping[str, str] = field(default_factory=dict)

    def patterns(self, role: str) -> list[re.Pattern[str]]:
        given = bare_heading(self.columns.get(role, ""))
        # The three tables may call their holes differently, so a given name does not rule out the usual ones.
        usual = DRILLHOLE[role] if role == "hole" or not given else ()
        return [re.compile(pattern) for pattern in ([re.escape(given)] if given else []) + list(usual)]

    def placing(self, *roles: str) -> Placing:
        """How to find a table's header: by two of its columns, or by the collars' coordinates."""
        keys = tuple((role, re.compile("|".join(each.pattern for each in self.patterns(role)))) for role in roles)
        return Placing(self.crs, self.columns.get("x", ""), self.columns.get("y", ""), True, keys, self.meanings)

    def column(self, table: Features, role: str, required: bool = True) -> str:
        found = next(filter(None, (column_like(table.columns, each) for each in self.patterns(role))), "")
        if required and not found:
            wanted = f"'{self.columns[role]}'" if self.columns.get(role) else f"that is known to hold the {role}"
            raise InputError(f"'{table.name}' has no column {wanted}, only {', '.join(list(table.columns)[:30])}.")
        return found


def desurvey_drillholes(
    collars: FeaturesLike,
    surveys: FeaturesLike | None,
    intervals: FeaturesLike,
    settings: Desurveying = Desurveying(),
    progress: Progress = SILENT,
) -> Features:
    """Place each drillhole interval in three dimensions, by minimum curvature.

    A hole without a survey is taken to be vertical, and one without a collar is left out, each with a warning.

    Parameters
    ----------
    collars : path or Features
        Each hole's name, X, Y and Z, in map units.
    surveys : path, Features or None
        Hole, depth, and dip and azimuth in degrees. With None, the collars' own dips and azimuths serve.
    intervals : path or Features
        Hole, the depths from and to, and the assays or rock types.
    settings : Desurveying
        The headings, the CRS, the sign of dip and the unit of depth.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Features
        A point at each interval's middle, with its columns, which `search_spectral` takes. Assays are read as
        `grid_samples` reads them.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> samples = workflows.desurvey_drillholes("collars.csv", "surveys.csv", "intervals.csv")
    >>> list(samples.columns)
    ['HoleID', 'From', 'To', 'Au_gpt', 'Rock']
    """
    stage = progress.stages(read=2, place=5, columns=3)
    collar_table = as_features(collars, settings.placing(), progress.still)
    table = as_features(intervals, settings.placing(*INTERVAL_KEYS), progress.still)
    survey_tables = [] if surveys is None else [as_features(surveys, settings.placing(*SURVEY_KEYS), progress.still)]
    require_known(table.meanings, [table, collar_table, *survey_tables])
    of_collars, of_intervals, *of_surveys = (
        Columns(each, settings.negatives) for each in (collar_table, table, *survey_tables)
    )
    crs = flat_crs(settings.crs or collar_table.crs, collar_table.name)
    tops = _collars(of_collars, crs, settings, progress)
    depths_in = {each: [settings.column(each.table, "depth")] for each in of_surveys}
    depths_in[of_intervals] = depth_columns = [settings.column(table, end) for end in ("from", "to")]
    in_map_units = Depths(collar_table, crs, depths_in, settings.depth_unit, settings.depth_scale)
    stations = _stations([*of_surveys, of_collars], in_map_units, settings, progress)
    hole_column = settings.column(table, "hole")
    names = table.names(hole_column)
    spans = np.column_stack(in_map_units(of_intervals, *depth_columns))
    filled = (np.array(names) != "") | ~np.isnan(spans).all(1)
    if len(wrong := np.flatnonzero(filled & ~((spans[:, 0] >= 0) & (spans[:, 1] >= spans[:, 0])))):
        where = f"'{table.name}', {table.row(wrong[0])}, hole '{names[wrong[0]]}'"
        raise InputError(f"{where}: FROM and TO must be depths, FROM the lesser.")
    places = np.full((len(names), 3), np.nan)
    holes = _rows_by_hole(names)
    problems = defaultdict[str, list[str]](list)
    for (key, rows), _ in stage["place"].each(holes.items()):
        name = names[rows[0]] or "(unnamed)"
        if not filled[rows].any():
            continue
        if key not in tops:
            problems["These holes have no collar, and are left out"].append(name)
            continue
        if key not in stations:
            problems["These holes have no survey, and are taken to be vertical"].append(name)
        own = spans[rows][np.lexsort(spans[rows].T[::-1])]
        if len(overlaps := np.flatnonzero(own[1:, 0] < np.maximum.accumulate(own[:-1, 1]) - 1e-4)):
            depth = own[overlaps[0] + 1, 0]
            problems["These holes have overlapping intervals, all kept"].append(f"{name} at {depth:g}")
        depths, dips, azimuths = stations.get(key, np.array([[0.0, 90.0, 0.0]])).T
        places[rows] = tops[key] + offsets_at(spans[rows].mean(1), depths, directions(dips, azimuths))
    kept = np.flatnonzero(~np.isnan(places[:, 0]))
    if not len(kept):
        example = f", such as '{names[0]}'," if names else ""
        raise InputError(f"No hole of '{table.name}'{example} has a collar in '{collar_table.name}'.")
    if survey_tables and not holes.keys() & stations.keys():
        raise InputError(f"'{survey_tables[0].name}' has no depth, dip and azimuth for any hole of '{table.name}'.")
    for problem, named in problems.items():
        progress.warn(f"{problem}: {_listed(named)}.")
    spelling = {row: names[rows[0]] for rows in holes.values() for row in rows}
    columns: dict[str, Sequence[object]] = {}
    for name, _ in stage["columns"].each(table.columns):
        if name == hole_column:
            cells: Sequence[object] = [spelling[row] for row in range(len(names))]
        else:
            cells = _cells(of_intervals, name, name in depth_columns, progress)
        columns[name] = [cells[row] for row in kept.tolist()]
    of_intervals.log(progress)
    left_out = f", and left out {len(names) - len(kept):,}" if len(kept) < len(names) else ""
    progress.info(f"Placed {len(kept):,} intervals in {len(holes.keys() & tops.keys())} holes{left_out}.")
    return Features(table.name, [point_z(*place) for place in places[kept].tolist()], crs, columns)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:200]) + (f" and {len(names) - 200} more" if len(names) > 200 else "")


def _rows_by_hole(names: Iterable[str]) -> dict[str, list[int]]:
    rows = defaultdict[str, list[int]](list)
    for row, name in enumerate(names):
        rows[name.casefold()].append(row)
    return rows


def _collars(columns: Columns, crs: str, settings: Desurveying, progress: Progress) -> dict[str, Floats]:
    table = columns.table
    places = places_of(table, crs, settings.columns.get("z", ""), columns=columns)
    # A mine's workings can lie at such a level, but not exactly, and not on their own.
    for axis in places.T:
        others = axis[~np.isin(axis, NO_POSITION) & ~np.isnan(axis)]
        axis[np.isin(axis, [code for code in NO_POSITION if not (np.abs(others - code) < 0.2 * abs(code)).any()])] = (
            np.nan
        )
    if len(unplaced := np.flatnonzero(np.isnan(places).any(1))):
        progress.warn(f"'{table.name}': {len(unplaced)} collars, such as {table.row(unplaced[0])}, lack X, Y or Z.")
    names = table.names(settings.column(table, "hole"))
    tops = {}
    for key, rows in _rows_by_hole(names).items():
        known = places[rows][~np.isnan(places[rows]).any(1)]
        if len(known) and key:
            if np.ptp(known, axis=0).max() > 0.5:
                raise InputError(f"'{table.name}' gives the hole '{names[rows[0]]}' two different collars.")
            tops[key] = known[0]
    return tops


def _stations(
    tables: Sequence[Columns], in_map_units: Depths, settings: Desurveying, progress: Progress
) -> dict[str, Floats]:
    """By hole, rows of depth, dip below the horizontal and azimuth. The collars serve holes that have no survey."""
    stations: dict[str, Floats] = {}
    for columns in tables:
        table = columns.table
        of_collars = columns is tables[-1]
        dip, azimuth = (settings.column(table, role, not of_collars) for role in ("dip", "azimuth"))
        if not (dip and azimuth):
            continue
        names = table.names(settings.column(table, "hole"))
        dips = table.numbers(dip).values
        depths = np.zeros(len(names)) if of_collars else in_map_units(columns, settings.column(table, "depth"))[0]
        if len(wrong := np.flatnonzero(np.abs(dips) > 90.001)):
            raise InputError(f"'{table.name}', {table.row(wrong[0])}: a dip of {dips[wrong[0]]:g}° is beyond vertical.")
        azimuths = table.numbers(azimuth).values
        azimuths[~(np.abs(azimuths) <= 360) & (np.abs(dips) == 90)] = 0
        if len(wrong := np.flatnonzero(np.abs(azimuths) > 360)):
            where = f"'{table.name}', {table.row(wrong[0])}, field '{azimuth}'"
            raise InputError(f"{where}: {azimuths[wrong[0]]:g}° is no azimuth, so mend it or leave it blank.")
        if len(wrong := np.flatnonzero(depths < 0)):
            raise InputError(
                f"'{table.name}', {table.row(wrong[0])}: a depth of {depths[wrong[0]]:g} is above the collar."
            )
        rows = np.column_stack([depths, dips * _down_sign(table, dip, dips, settings, progress), azimuths])
        if not of_collars and len(blank := np.flatnonzero(np.isnan(rows).any(1))):
            holes = _listed(list(dict.fromkeys(names[row] for row in blank)))
            progress.warn(f"Survey stations without a depth, dip or azimuth are left out, in: {holes}.")
        for key, own in _rows_by_hole(names).items():
            known = np.unique(rows[own][~np.isnan(rows[own]).any(1)], axis=0)
            if len(twice := np.flatnonzero(np.diff(known[:, 0]) == 0)):
                depth = known[twice[0], 0]
                raise InputError(f"'{table.name}' gives the hole '{names[own[0]]}' two directions at {depth:g}.")
            if len(known):
                stations.setdefault(key, known)
    return stations


def _down_sign(table: Features, column: str, dips: Floats, settings: Desurveying, progress: Progress) -> int:
    """Most holes go down, so the commoner sign is theirs."""
    if settings.dip_down != "automatic":
        return -1 if settings.dip_down == "negative" else 1
    negative, positive = int((dips < 0).sum()), int((dips > 0).sum())
    if column.casefold().startswith("inc") and not negative and np.nanmedian(np.r_[dips, 0]) < 30:
        raise InputError(
            f"'{column}' of '{table.name}' may be measured from the vertical. Convert it to a dip, or if the holes "
            "really are so flat, choose the sign of dip."
        )
    sign = -1 if negative >= positive else 1
    if negative and positive:
        names = table.names(settings.column(table, "hole"))
        rising = _listed(list(dict.fromkeys(names[row] for row in np.flatnonzero(dips * sign < 0))))
        progress.warn(f"'{table.name}' has dips of both signs, so these holes are taken to go up: {rising}.")
    progress.info(f"In '{table.name}', a {'negative' if sign < 0 else 'positive'} dip is down.")
    return sign


def _cells(columns: Columns, name: str, is_depth: bool, progress: Progress) -> Sequence[object]:
    """Assays as numbers. Names, codes and any other column that has words in it stay text."""
    table = columns.table
    role = columns.role(name)
    if is_depth:
        unit = columns.length_unit(name) or METRE
        return _plain(Columns(table).lengths(name, unit.size, unit.size))
    texts = table.names(name)
    words = [text for text in set(texts) if not (is_number(without_unit(text)[0]) or NO_RESULT.fullmatch(text))]
    if role is Role.CONCENTRATION:
        words = [word for word in words if re.search(r"\d", word)]  # any other is a laboratory's word for no result
    if role in (*MEASURED, Role.COORDINATE):
        if not words:
            return _plain(columns.measurements(name).values)
        row = min(map(texts.index, words[:20]))
        where = f"'{table.name}', {table.row(row)}, field '{name}'"
        progress.warn(f"{where}: '{texts[row]}' is not a number. That column is kept as text.")
    return [text or None for text in texts]


def _plain(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
