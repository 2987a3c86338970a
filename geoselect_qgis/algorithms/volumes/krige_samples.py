"""The dialog of Krige samples."""

from qgis.core import QgsProcessingOutputNumber

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows
from . import samples
from .import_volume import VOLUME_HELP


class KrigeSamples(GeoSelectAlgorithm):
    id_name = "krigesamples"
    title = "Krige samples"
    section = "volumes"
    keywords = "3d,grade,rock type,block model,variogram,interpolation,drillholes"
    reads_tables = True
    help_paragraphs = (
        "Estimates a grade or rock type from drillhole samples alone, with a fitted, anisotropic variogram. Ground far "
        "from every hole is left empty.",
        "Each fifth of the holes is hidden in turn, for a score and for an uncertainty that matches the real errors. "
        "The log suggests a top-cut, and the report has the variograms and swath plots.",
        VOLUME_HELP,
    )

    def declare(self) -> list[Parameter]:
        farthest = "By default, as far as the hidden holes tested."
        return [
            *samples.what_to_estimate(),
            parameters.fields("DOMAIN_FIELD", "Domains", "SAMPLES", "No grade is carried across their boundaries."),
            parameters.amount(
                "TOP_CUT", "Top-cut", "Higher samples are lowered to it. By default none.", advanced=False
            ),
            parameters.amount("CELL_SIZE", "Cell size", "By default, a third of the holes' spacing.", advanced=False),
            parameters.input_raster("LIKE", "On the mesh of", "A volume whose cells and air are copied.", True),
            parameters.topography(),
            parameters.amount("MAX_DISTANCE", "Farthest from a sample, in map units", farthest),
            parameters.crs("The output's, and that of samples which have none.", advanced=True),
            parameters.seed(),
            parameters.raster_output("Prediction", "PREDICTION"),
            parameters.raster_output("Uncertainty", "UNCERTAINTY"),
            parameters.report(),
            *samples.score_outputs({"IDW": "Inverse distance", "NEAREST": "Nearest neighbour"}),
            QgsProcessingOutputNumber("COVERAGE", "Share of hidden composites within their 90 % interval"),
        ]

    def execute(self, run: Run) -> Results:
        volumes = run.output_rasters("PREDICTION", "UNCERTAINTY")
        files = run.output_files("REPORT")
        settings = workflows.KrigingSettings(
            run.optional_number("CELL_SIZE"),
            run.optional_number("MAX_DISTANCE"),
            run.optional_number("TOP_CUT"),
            run.text("DOMAIN_FIELD"),
            run.choice("TARGET", samples.TARGETS),
            run.negatives(),
            run.crs("CRS"),
        )
        found = workflows.krige_samples(
            run.features("SAMPLES", settings.crs, metric=True),
            run.text("FIELD"),
            run.text("HOLE_FIELD"),
            volumes["PREDICTION"],
            volumes["UNCERTAINTY"],
            settings,
            like=run.optional_raster("LIKE"),
            topography=run.optional_file("TOPOGRAPHY"),
            report=files.get("REPORT"),
            seed=run.integer("SEED"),
            provenance=run.provenance(),
            progress=run.progress,
        )
        run.style(volumes["UNCERTAINTY"], styling.uncertain_volume)
        run.style(volumes["PREDICTION"], styling.volume, on_top=True)
        coverage = {} if found.coverage is None else {"COVERAGE": found.coverage}
        return {**volumes, **files, **samples.scores(found), **coverage}
