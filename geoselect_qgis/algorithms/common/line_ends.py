"""The parameters that place survey lines on the map."""

from typing import TYPE_CHECKING

from qgis.core import Qgis, QgsProcessingParameterFeatureSource, QgsProcessingParameterMatrix

from ...core.errors import InputError
from .parameters import Parameter, described
from .run import Run

if TYPE_CHECKING:
    from ...volumes.line_ends import Ends

_HEADINGS = ["Line", "First x", "First y", "Last x", "Last y"]


def declare(advanced: bool = False) -> list[Parameter]:
    """Declare ENDS, a table to type the lines' ends into, and LINES, a layer on which they are drawn."""
    ends = QgsProcessingParameterMatrix("ENDS", "Ends of the lines", 1, False, _HEADINGS, optional=True)
    kinds = [Qgis.ProcessingSourceType.VectorLine]
    drawn = QgsProcessingParameterFeatureSource("LINES", "Or the lines on the map", kinds, optional=True)
    return [
        described(
            ends, "Where a line's lowest station and its highest lie. Several go by their files' names.", advanced
        ),
        described(drawn, "Drawn from the lowest station. With several, any field holds their names.", advanced),
    ]


def given(run: Run) -> "Ends | None":
    """Return the ends from whichever of the two parameters was filled in, or None."""
    rows = run.rows("ENDS", len(_HEADINGS))
    if rows and run.given("LINES"):
        raise InputError("Place the lines either by their ENDS or by a layer of LINES.")
    if not rows:
        return run.optional_features("LINES")
    if len(rows) == 1 and not rows[0][-1]:  # a lone line needs no name
        rows = [["", *rows[0][:-1]]]
    try:
        return {name: [float(cell.replace(",", ".")) for cell in cells] for name, *cells in rows}
    except ValueError:
        raise InputError(f"Each row of ENDS is a line's name and four numbers: {', '.join(_HEADINGS[1:])}.") from None
