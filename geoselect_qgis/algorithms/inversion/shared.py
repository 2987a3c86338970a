"""What the inversions share."""

from typing import TYPE_CHECKING

from qgis.core import QgsProcessingOutputBoolean, QgsProcessingOutputNumber

from ..common import parameters
from ..common.run import Run

if TYPE_CHECKING:
    from ...engine.inversion.meshes import Meshing
    from ...engine.inversion.surveys import ErrorModel
    from ...workflows.inversion import Setting

INVERSION_HELP = (
    "It stops when MISFIT, chi-squared for each reading, is about one, and says so if it cannot get there. Without a "
    "mesh it designs one from the survey and the topography. A job that would not fit in memory is refused at once, "
    "with a cell size that would. The sensitivity volume shows where the readings say nothing."
)


def setting_parameters() -> list[parameters.Parameter]:
    return [
        parameters.topography(),
        parameters.input_file("MESH", "UBC mesh", "By default, one is designed.", optional=True),
        parameters.crs("The output's, and that of readings which have none."),
        parameters.amount("CELL_SIZE", "Cell size", "Of a designed mesh. By default, from the readings' spacing."),
        parameters.amount("MAX_MEMORY", "Most memory to use, in GB", "By default, most of what is free."),
    ]


def error_parameters(prefix: str, of: str, percent: int) -> list[parameters.Parameter]:
    replaces = "Replaces the file's errors. Where it has none,"
    return [
        parameters.amount(f"{prefix}ERROR_PERCENT", f"Error of {of}, in per cent", f"{replaces} {percent}."),
        parameters.amount(f"{prefix}ERROR_FLOOR", f"Floor of the error of {of}", f"{replaces} from the readings."),
    ]


def iterations(default: int) -> parameters.Parameter:
    return parameters.whole_number("MAX_ITERATIONS", "Most iterations", default, 1, 500, "It usually needs about ten.")


def outputs() -> list[parameters.Parameter]:
    return [
        parameters.raster_output("Sensitivity", "SENSITIVITY", optional=True),
        parameters.report(),
        QgsProcessingOutputNumber("MISFIT", "Chi-squared for each reading"),
        QgsProcessingOutputBoolean("TARGET_REACHED", "Whether the misfit reached its target"),
        QgsProcessingOutputNumber("MEMORY_GB", "The estimate of memory"),
    ]


def setting(run: Run) -> "Setting":
    from ...workflows.inversion import Setting

    return Setting(run.input_file("MESH") or None, run.input_file("TOPOGRAPHY") or None, run.crs("CRS"))


def meshing(run: Run) -> "Meshing":
    from ...engine.inversion.meshes import Meshing

    return Meshing(
        None, run.optional_number("CELL_SIZE") or None, 1e9 * (run.optional_number("MAX_MEMORY") or 0) or None
    )


def errors(run: Run, prefix: str = "") -> "ErrorModel":
    from ...engine.inversion.surveys import ErrorModel

    return ErrorModel(run.optional_number(f"{prefix}ERROR_PERCENT"), run.optional_number(f"{prefix}ERROR_FLOOR"))
