"""What a column is, from its heading and its values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats
from .grid import spatial_reference
from .numbers import NO_RESULT, Unit, UnreadableError, is_number, parse_readings, unit_named, without_unit

DATUMS = {
    "wgs84": 4326, "nad27": 4267, "nad83": 4269, "gda94": 4283, "gda2020": 7844, "agd66": 4202, "agd84": 4203,
    "ed50": 4230, "etrs89": 4258, "sad69": 4618, "psad56": 4248, "sirgas2000": 4674, "nzgd2000": 4167, "nzgd49": 4272,
}  # fmt: skip
DATUM = rf"({'|'.join(DATUMS)}|wgs|gda|nad)"
GRID = r"(utm|mga|amg)(94|2020)?(z?\d\d?[ns]?)?"
ASIDE = rf"(dd|dec|deg|degrees|dms|m|km|ft|feet|{GRID}|{DATUM}){{0,3}}"
OF = "(point|coord|coordinate|collar|centre|center|centroid|mid|world)"
# The bare headings of X and Y.
DEGREES = (
    re.compile(f"{DATUM}?d?d?(lon|long|lng|longitude)(w|e|west|east)?{ASIDE}"),
    re.compile(f"{DATUM}?d?d?(lat|latitude)(n|s|north|south)?{ASIDE}"),
)
EASTINGS = (
    re.compile(f"{DATUM}?({GRID}|collar)?east(ing)?{ASIDE}|{GRID}[ex]{ASIDE}"),
    re.compile(f"{DATUM}?({GRID}|collar)?nort(h|hing)?{ASIDE}|{GRID}[ny]{ASIDE}"),
)
PLAIN = (re.compile(f"{OF}?x({OF}|c)?{ASIDE}"), re.compile(f"{OF}?y({OF}|c)?{ASIDE}"))
SHORT = (re.compile("e"), re.compile("n"))
ELEVATION = re.compile(f"({OF}|{GRID})?(z|rl|elev|elevation|alt|altitude)({OF}|c)?(masl|asl|msl|ahd)?{ASIDE}")
SENSOR_ELEVATION = re.compile(f"(gps|sensor)(z|alt|altitude|elev|elevation|height|ht){ASIDE}")

UNIT = "(m|ft|feet|metres|meters|deg)?"
# Of drillholes' tables. Earlier patterns win.
DRILLHOLE = {
    "hole": ("(bh|dh|ddh|hole|drillhole|borehole)(id|no|num|number|name)?", "(well|site|collar)(id|name)?", "id|name"),
    "depth": (f"(at|depth|md|surveydepth|measureddepth|atdepth|depthat){UNIT}", f"(dist|distance|from){UNIT}"),
    "dip": (f"dip{UNIT}", f"(inc|incl|inclination|plunge){UNIT}"),
    "azimuth": (f"(grid|utm)?(az|azi|azm|azim|azimuth|brg|bearing)(grid|utm)?{UNIT}", "(true)?azi(muth)?(true)?"),
    "from": (f"(depth|samp|sample|geol|m)?from(depth)?{UNIT}", f"(start|top)(depth)?{UNIT}"),
    "to": (f"(depth|samp|sample|geol|m)?to(depth)?{UNIT}", f"(end|bottom|base)(depth)?{UNIT}"),
}
BLOCK_SIZES = [re.compile(f"(d{axis}|{axis}(inc|size|dim|length)|(size|dim){axis}){UNIT}") for axis in "xyz"]
BLOCK_INDEX = re.compile(r"i?[ijk]|ijk|i[xyz]|index|blockid|column\d*")
FIELD_UNIT = "(nt|[mμu]gals?|(milli|micro)gals?|gu|[μu]ms2)?"
ANY_ANOMALY = f"(res(idual)?)?anom(aly)?{FIELD_UNIT}|dobs|observed|value"
MAGNETIC = re.compile(f"(res(idual)?)?(tmi|tfa|rmi|mag(netics?)?|tma)(anom(aly)?|res(idual)?)?(nt)?|{ANY_ANOMALY}")
GRAVITY = re.compile(
    r"(res(idual)?|complete|simple)?(boug(uer)?(grav(ity)?)?|[cs]?ba|grav(ity)?|gz)(anom(aly)?|res(idual)?)?\d*"
    f"{FIELD_UNIT}|{ANY_ANOMALY}"
)
ERROR = re.compile(f"(err(ors?)?|std(dev)?|sd|sigma|unc(ert(ainty)?)?){FIELD_UNIT}(ohmm?|pct|percent)?")
CLEARANCE = re.compile(f"(radar(alt(imeter)?)?|ra?d?alt|agl|(terrain)?clearance){UNIT}")  # of a sensor above the ground
GROUND = re.compile(r"topo\w*|dem|dtm|dsm|srtm|elev\w*|ground|terrain")
# The electrodes A, B, M and N, as each school calls them. A, M and N come last, as they may also be other things.
ELECTRODES = (
    ("c1", "c2", "p1", "p2"), ("tx1", "tx2", "rx1", "rx2"), ("t1", "t2", "r1", "r2"), ("spa1", "spa2", "spa3", "spa4"),
    ("a", "b", "m", "n"),
)  # fmt: skip
ELECTRODE_AXES = (
    ("{}x", "x{}", "{}east", "{}easting", "{}", "{}pos", "{}station"),
    ("{}y", "y{}", "{}north", "{}northing"),
    ("{}z", "z{}", "{}elev", "{}elevation", "{}rl"),
)
RESISTANCE = re.compile(r"(r|(transfer)?resistance|vi|voveri|va|potentials?|dc|dobs|observed)(ohms?|va)?")
RESISTIVITY = re.compile(r"(app(arent)?(res|rho|resistivity)|(rho|resistivity)(a|app)?|res(a|app)|ra)(ohmm)?|resohmm")
VOLTAGE = re.compile(r"(v|vp|vmn|u|volts?|voltage)(m?v)?")
CURRENT = re.compile(r"(i|in|iab|current)(m?a)?")
CHARGEABILITY = re.compile(r"(app(arent)?)?(ip|charg(eability)?|chg|eta|phase|m|mx|ma)(avg)?(mvv|vv|ms|msec|mrad)?")
IP_ERROR = re.compile(r"(ip|charg(eability)?|chg|eta|phase)(err(or)?|std|sd|unc(ert(ainty)?)?)(mvv|vv|ms|msec|mrad)?")
SURVEY_LINE = re.compile(r"line(id|no|name|number)?")

ELEMENTS = """ag al as au b ba be bi br c ca cd ce cl co cr cs cu dy er eu f fe ga gd ge hf hg ho i in ir k la li lu
mg mn mo na nb nd ni os p pb pd pr pt rb re rh ru s sb sc se si sm sn sr ta tb te th ti tl tm u v w y yb zn zr"""
METALS = "gold silver copper lead zinc nickel cobalt arsenic antimony molybdenum uranium tungsten tin lithium mercury"
# Each of these is matched against the words of a heading.
SUBSTANCE = re.compile(
    rf"({'|'.join(ELEMENTS.split())})(eq|tot|t|\d?o\d?t?)?(pp[mbt]|pct|gpt)?|{METALS.replace(' ', '|')}|iron|loi|grade"
)
NO_SUBSTANCE = re.compile(r"geo|no|ino|lat|it|at|set|nat|alt|cat|mot|bat|sit|tot|pro|reo")
TRANSFORMED = re.compile(r"log\d*|ln|clr|alr|ilr|z|zscore|resid\w*|anom\w*")
GEOPHYSICS = re.compile(
    r"(mag(?!nesi)|tmi|rtp|grav|boug|rad|elev|mgal|1vd|tilt|sus|dens|charg|resis|cond)\w*|nt|sp|ip|em"
)
IDENTIFIER = re.compile(
    r"(f?id|no|nr|num|number|zone|date|time|year|month|day|batch|job|line|flight|fiducial|(map)?sheet|nts|epsg"
    r"|(samp|sample|site|object|hole|station|lab|rec|record|row)(id|no|num|number)?|[bd]hid)\d*"
)
CLASS = re.compile(r"(\w*code|class|type|lith\w*|rock\w*)\d*")
NAME = re.compile(r"\w*name\w*|nom|nombre|nome|deposit|prospect|mine|occurrence|showing|label|title")
COMPANION = re.compile(r"flag|flg|q|qual|qualifier|sign|prefix|op|operator|lt|cens\w*|units?|uom")

FLAGS = {"<": -1, "<=": -1, "≤": -1, ">": 1, ">=": 1, "≥": 1, "=": 0}
MOST_CODES = 30  # whole numbers that may be classes
LEAST_TO_JUDGE = 10  # values, from which a pattern is no chance
MOST_JUDGED = 5000  # cells of a column
PLACE_WORDS = re.compile(r"east(ing)?|north(ing)?|lon|long|longitude|lat|latitude")


@dataclass(frozen=True)
class Placing:
    """What the user says of a table. Whatever is empty is found from the table itself."""

    crs: str = ""
    x: str = ""
    y: str = ""
    metric: bool = False  # eastings come before longitudes, whatever the CRS
    keys: tuple[tuple[str, re.Pattern[str]], ...] = ()  # for a table without coordinates, two columns that it has
    meanings: Mapping[str, str] = field(default_factory=dict)  # by heading, as `Columns` takes them
    encoding: str = ""

    def named(self, axis: str) -> str:
        """The heading that was given for "x" or "y", if any."""
        meant = (title for title, meaning in self.meanings.items() if axis in meaning.casefold().split()[:1])
        return getattr(self, axis) or next(meant, "")

    def sought(self) -> str:
        if self.keys:
            return " and ".join(f"a '{role}'" for role, _ in self.keys) + " column"
        if self.named("x"):
            return f"'{self.named('x')}' and '{self.named('y')}'"
        return "X and Y, easting and northing, or lon and lat. COLUMNS can name others as x and y"


def bare_heading(title: str) -> str:
    """In lower case, without punctuation or bracketed units."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", title.casefold())


def words_of(title: str) -> list[str]:
    """In lower case. 'SampleID' is two words, and 'Cu%' and 'Au (g/t)' end in their units."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).casefold()
    return re.findall(r"(?:g|mg|[uμ]g|ng|oz)/(?:kg|g|ton|t)|%|[^\W_]+", spaced)


def unit_in(title: str) -> Unit | None:
    """The last that it names."""
    words = words_of(title)
    joined = re.fullmatch(r"(?:[a-z]{1,2}|from|to|depth|elev|rl)(pp[mbt]|pct|gpt|ft)", words[0]) if words else None
    units = [unit_named(word) for word in ([joined[1]] if joined else []) + words[1:]]
    return next(filter(None, reversed(units)), None)


def names_a_substance(title: str) -> bool:
    first = next(iter(words_of(title)), "")
    return bool(SUBSTANCE.fullmatch(first) and not NO_SUBSTANCE.fullmatch(first))


def is_in_per_cent(title: str) -> bool:
    return bool({"%", "pct", "percent"} & set(words_of(title)))


def has_word(title: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, words_of(title)))


def ends_in(title: str, pattern: re.Pattern[str]) -> bool:
    """Its last word, leaving aside a number."""
    words = [word for word in words_of(title) if not word.isdigit()]
    return bool(words and pattern.fullmatch(words[-1]))


def stem_of(title: str) -> list[str]:
    """What 'Cu_ppm', 'Cu flag' and 'Cu_unit' share."""
    return [word for word in words_of(title) if not (COMPANION.fullmatch(word) or unit_named(word))]


def datum_in(title: str) -> str:
    """The geographic CRS that it names, if any."""
    letters = re.sub(r"[\W_]", "", title.casefold())
    return next((f"EPSG:{code}" for name, code in DATUMS.items() if name in letters), "")


def column_like(titles: Iterable[str], pattern: re.Pattern[str]) -> str:
    """The first such title, or none."""
    return next((title for title in titles if pattern.fullmatch(bare_heading(title))), "")


def names_a_coordinate(title: str, others: Iterable[str]) -> bool:
    """Y and N are elements too, unless X or E stands among the `others`."""
    bare = bare_heading(title)
    for east, north in (DEGREES, EASTINGS, PLAIN, SHORT):
        if (east.fullmatch(bare) or north.fullmatch(bare)) and (len(bare) > 1 or column_like(others, east)):
            return True
    return False


def coordinate_columns(header: Sequence[str], placing: Placing) -> tuple[tuple[int, int], bool] | None:
    """The columns of X and Y, and whether they are a longitude and a latitude."""
    bare = [bare_heading(title) for title in header]
    if placing.keys:
        first, second = (column_like(header, pattern) for _, pattern in placing.keys)
        return ((header.index(first), header.index(second)), False) if first and second else None

    def columns(given: str, pattern: re.Pattern[str]) -> list[int]:
        if given:
            return [index for index, title in enumerate(header) if title.casefold() == given.casefold()]
        fitting = [index for index, title in enumerate(bare) if pattern.fullmatch(title)]
        return sorted(fitting, key=lambda index: _preference(header[index], placing.crs))

    projected = placing.metric or (bool(placing.crs) and not spatial_reference(placing.crs).IsGeographic())
    for east, north in [EASTINGS, PLAIN, SHORT, DEGREES] if projected else [DEGREES, EASTINGS, PLAIN, SHORT]:
        xs, ys = columns(placing.named("x"), east), columns(placing.named("y"), north)
        if xs and ys:
            # Yttrium may be a second Y, and the coordinate is the one beside X.
            best = [
                index for index in ys if bare[index] == bare[ys[0]] and unit_in(header[index]) == unit_in(header[ys[0]])
            ]
            beside = min(best, key=lambda index: abs(index - xs[0] - 0.5))
            return (xs[0], beside), bool(DEGREES[0].fullmatch(bare[xs[0]]))
    return None


def _preference(title: str, crs: str) -> tuple[object, ...]:
    """Among several X or several Y, an order that pairs them alike wherever they stand."""
    unit = unit_in(title)
    datum = datum_in(title)
    on_another_datum = bool(datum and crs and not spatial_reference(crs).IsSameGeogCS(spatial_reference(datum)))
    return bool(unit and not unit.is_length), on_another_datum, datum, len(words_of(title)), words_of(title)[1:]


class Role(StrEnum):
    COORDINATE = "coordinate"
    IDENTIFIER = "identifier"
    CONCENTRATION = "concentration"
    READING = "reading"  # whose negative values are real
    NUMBER = "number"  # either of those two, as its negative values show
    CLASS = "class"
    FLAG = "flag"
    UNIT = "unit"
    EMPTY = "empty"


MEASURED = (Role.CONCENTRATION, Role.READING, Role.NUMBER)


def role_by_heading(title: str, unit: Unit | None) -> Role | None:
    """A unit of concentration outranks every word but those of a transform: Au_Grav_ppm is an assay."""
    if has_word(title, TRANSFORMED):
        return Role.READING
    if unit:
        return Role.READING if unit.is_length else Role.CONCENTRATION
    if ends_in(title, CLASS):
        return Role.CLASS
    if ends_in(title, IDENTIFIER):
        return Role.IDENTIFIER
    if has_word(title, GEOPHYSICS):
        return Role.READING
    return Role.CONCENTRATION if names_a_substance(title) else None


def role_of(title: str, cells: Sequence[object], unit: Unit | None, places: Floats | None, mark: str) -> Role:
    """`unit` is any that was stated outside the cells. `places` are the rows' (x, y), and `mark` the decimal one."""
    filled = [row for row, cell in enumerate(cells) if cell is not None and cell != "" and cell == cell]
    rows = filled[:: len(filled) // MOST_JUDGED + 1]
    texts = {str(cells[row]).strip() for row in rows} - {""}
    if not texts:
        return Role.EMPTY
    if any(FLAGS.get(text) for text in texts) and all(text in FLAGS or NO_RESULT.fullmatch(text) for text in texts):
        return Role.FLAG
    if all(map(unit_named, texts)) and (ends_in(title, COMPANION) or min(map(len, texts)) > 2):
        return Role.UNIT
    split = {text: without_unit(text) for text in texts if not NO_RESULT.fullmatch(text)}
    # 1m and 2m may be codes, so it takes a unit of concentration to make cells measurements.
    unit = unit or next((own for _, own in split.values() if own and not own.is_length), None)
    numbers = {text for text, (number, _) in split.items() if is_number(number)}
    words = set(split) - numbers
    named = role_by_heading(title, unit)
    if named in MEASURED and len(numbers) >= len(words) / 2:
        return named if numbers else Role.EMPTY
    if named is Role.IDENTIFIER or any(re.fullmatch(r"0\d+", text) for text in numbers):
        return Role.IDENTIFIER
    is_whole = all(re.fullmatch(r"-?\d+(\.0)?", text) for text in numbers)
    if len(numbers) <= len(words) or (is_whole and (named is Role.CLASS or (words and len(numbers) <= MOST_CODES))):
        return Role.CLASS
    try:
        values = parse_readings([without_unit(cells[row])[0] for row in rows], mark).values
    except UnreadableError:
        return Role.NUMBER  # reading it will name the cell
    known = ~np.isnan(values)
    return _role_by_values(title, values[known], None if places is None else places[rows][known], len(filled))


def _role_by_values(title: str, values: Floats, places: Floats | None, count: int) -> Role:
    """`values` are an even sample, in order, of `count`."""
    if len(values) < LEAST_TO_JUDGE:
        return Role.COORDINATE if has_word(title, PLACE_WORDS) else Role.NUMBER
    if not (values % 1).any() and _counts_off(values, count):
        return Role.IDENTIFIER
    if places is None or (placed := np.isfinite(places).all(1)).sum() < LEAST_TO_JUDGE or not np.ptp(values):
        return Role.COORDINATE if has_word(title, PLACE_WORDS) else Role.NUMBER
    values, places = values[placed], places[placed]
    # The same places in another unit or projection are nearly a plane over these. Rounded ones are less so.
    terms = np.column_stack([places - places.mean(0), np.ones(len(places))])
    left = values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]
    if left.std() <= (0.7 if has_word(title, PLACE_WORDS) else 0.01) * values.std():
        return Role.COORDINATE
    if not (values % 1).any() and len(np.unique(values)) <= len(values) / 5:
        # Map sheets and zones: a sample's neighbour nearly always has the same, and not because most do.
        sites, first = np.unique(places, axis=0, return_index=True)
        nearest = KDTree(sites).query(sites, [2])[1][:, 0].clip(max=len(sites) - 1)
        by_chance = np.square(np.unique(values[first], return_counts=True)[1] / len(first)).sum()
        if by_chance < 0.6 and np.mean(values[first] == values[first][nearest]) > 0.85:
            return Role.CLASS
    return Role.NUMBER


def _counts_off(values: Floats, count: int) -> bool:
    """Whether whole numbers are dates, or number the rows: nearly all different, and rising or close to consecutive."""
    if ((values // 10_000 >= 1900) & (values // 10_000 <= 2100) & (values // 100 % 100 <= 12)).all():
        return True
    distinct = np.unique(values)
    if len(distinct) < 0.9 * len(values):
        return False
    step = np.ceil(count / len(values))
    is_rising = (np.diff(values) >= 0).all() and np.ptp(np.diff(values)) < np.ptp(values) / 2 < values[0]
    return bool(is_rising or np.mean(np.diff(distinct) <= step) >= 0.6)
