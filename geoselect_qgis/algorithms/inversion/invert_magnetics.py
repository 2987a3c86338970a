from qgis.core import QgsProcessingParameterMapLayer

from ...engine import InputError
from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows
from ..common.layers import OR_LAYER
from . import shared as inversion

TRENDS = {"none": "None", "level": "A level", "plane": "A plane"}
INDUCING = {
    "INCLINATION": "Inclination, in degrees, positive down",
    "DECLINATION": "Declination, in degrees east of grid north",
    "STRENGTH": "Inducing field, in nT",
}


class InvertMagnetics(GeoSelectAlgorithm):
    id_name = "invertmagnetics"
    title = "Invert magnetics"
    section = "inversion"
    keywords = "3d,susceptibility,tmi,simpeg,ubc,cooperative"
    needs = ("simpeg", "psutil")
    reads_tables = True
    help_paragraphs = (
        "Turns total-field anomalies into a volume of susceptibility, with depth weighting and no negative values. It "
        "takes a UBC observation file, points, or a grid with its flight height. Dense readings are thinned.",
        "A guide, such as chargeability, lends its structure: the result is smooth where the guide is even, and may "
        "change sharply at its edges. No relation between the two properties is assumed.",
        inversion.INVERSION_HELP,
    )

    def declare(self) -> list[Parameter]:
        kinds = "A UBC observation file, a table, or a file of points or a grid, in nT."
        readings = parameters.input_file("OBSERVATIONS", "File of magnetic readings", kinds, optional=True)
        readings.setMetadata({OR_LAYER: True})
        loaded = QgsProcessingParameterMapLayer("LAYER", "Or a layer of them", optional=True)
        return [
            readings,
            parameters.described(loaded, "Points or a grid. A layer's filter and unsaved edits are kept."),
            *(
                parameters.amount(name, title, "A UBC file gives its own.", lowest=-360, advanced=False)
                for name, title in INDUCING.items()
            ),
            parameters.amount("HEIGHT", "Sensor's height above the ground, in metres", "For a grid.", advanced=False),
            *inversion.setting_parameters(),
            parameters.input_raster("GUIDE", "Guiding volume", "Such as chargeability, on any mesh.", optional=True),
            parameters.choice("TREND", "Regional trend to remove", TRENDS, "Fitted to the survey's rim.", False),
            parameters.text("FIELD", "Anomaly column", "Of points. By default TMI, anomaly or the like."),
            parameters.text("ERROR_FIELD", "Error column", "Of points. By default error, std or the like."),
            *inversion.error_parameters("", "a reading", 2),
            inversion.iterations(40),
            parameters.raster_output("Susceptibility"),
            *inversion.outputs(),
        ]

    def execute(self, run: Run) -> Results:
        if run.given("OBSERVATIONS") == run.given("LAYER"):
            raise InputError("Give the magnetic readings either as a file, in OBSERVATIONS, or as a LAYER.")
        volumes = run.output_rasters("SENSITIVITY", "OUTPUT")
        files = run.output_files("REPORT")
        settings = workflows.MagneticSettings(
            inversion.meshing(run),
            inversion.errors(run),
            run.choice("TREND", TRENDS),
            run.optional_number("HEIGHT"),
            run.integer("MAX_ITERATIONS"),
        )
        result = workflows.invert_magnetics(
            run.any_layer("LAYER" if run.given("LAYER") else "OBSERVATIONS"),
            volumes["OUTPUT"],
            inversion.setting(run),
            settings,
            inducing={name.lower(): value for name in INDUCING if (value := run.optional_number(name)) is not None},
            field=run.text("FIELD"),
            error_field=run.text("ERROR_FIELD"),
            meanings=run.meanings(),
            guide=run.optional_raster("GUIDE"),
            sensitivity=volumes.get("SENSITIVITY"),
            report=files.get("REPORT"),
            provenance=run.provenance(),
            progress=run.progress,
        )
        for name, path in volumes.items():
            run.style(path, styling.volume, on_top=name == "OUTPUT")
        values = {"MISFIT": result.misfit, "TARGET_REACHED": result.reached, "MEMORY_GB": result.memory / 1e9}
        return {**volumes, **files, **values}
