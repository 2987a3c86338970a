"""What the inversions share."""

from qgis.core import QgsProcessingOutputBoolean, QgsProcessingOutputNumber

from ..common import Parameter, Run, parameters, workflows

INVERSION_HELP = (
    "It stops when the misfit, chi-squared for each reading, is about one, and says so if it cannot get there. Without "
    "a mesh it designs one from the survey and the topography. A job that would not fit in memory is refused at once, "
    "with a cell size that would. The sensitivity volume shows where the readings say nothing."
)


def setting_parameters() -> list[Parameter]:
    return [
        parameters.topography(),
        parameters.input_file("MESH", "UBC mesh", "By default, one is designed.", optional=True),
        parameters.crs("The output's, and that of readings which have none."),
        parameters.amount(
            "CELL_SIZE", "Cell size, in metres", "Of a designed mesh. By default, from the readings' spacing."
        ),
        parameters.amount("MAX_MEMORY", "Most memory to use, in GB", "By default, most of what is free."),
    ]


def error_parameters(prefix: str, of: str, percent: int) -> list[Parameter]:
    replaces = "Replaces the file's errors. Where it has none,"
    return [
        parameters.amount(f"{prefix}ERROR_PERCENT", f"Error of {of}, in per cent", f"{replaces} {percent}."),
        parameters.amount(f"{prefix}ERROR_FLOOR", f"Floor of the error of {of}", f"{replaces} from the readings."),
    ]


def iterations(default: int) -> Parameter:
    return parameters.whole_number("MAX_ITERATIONS", "Most iterations", default, 1, 500, "It usually needs about ten.")


def outputs() -> list[Parameter]:
    return [
        parameters.raster_output("Sensitivity", "SENSITIVITY", optional=True),
        parameters.report(),
        QgsProcessingOutputNumber("MISFIT", "Chi-squared for each reading"),
        QgsProcessingOutputBoolean("TARGET_REACHED", "Whether the misfit reached its target"),
        QgsProcessingOutputNumber("MEMORY_GB", "The estimate of memory"),
    ]


def setting(run: Run) -> "workflows.Setting":
    return workflows.Setting(run.optional_file("MESH"), run.optional_file("TOPOGRAPHY"), run.crs("CRS"))


def meshing(run: Run) -> "workflows.Meshing":
    gigabytes = run.optional_number("MAX_MEMORY")
    return workflows.Meshing(
        cell_size=run.optional_number("CELL_SIZE") or None, memory=1e9 * gigabytes if gigabytes else None
    )


def errors(run: Run, prefix: str = "") -> "workflows.ErrorModel":
    return workflows.ErrorModel(
        run.optional_number(f"{prefix}ERROR_PERCENT"), run.optional_number(f"{prefix}ERROR_FLOOR")
    )
