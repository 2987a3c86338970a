from typing import Any

from qgis.core import QgsProcessingParameterFile

from . import parameters, styling
from .base import LEARNING, GeoSelectAlgorithm
from .run import Run

MAPS_HELP = (
    "Prospectivity is the ensemble's mean score, from 0 to 1. It ranks ground, and is not the chance of a deposit. "
    "Uncertainty is the standard deviation among the members."
)


def styled_maps(run: Run, prospectivity: str, uncertainty: str) -> dict[str, Any]:
    run.style(uncertainty, styling.uncertainty)
    run.style(prospectivity, styling.prospectivity, on_top=True)
    return {"PROSPECTIVITY": prospectivity, "UNCERTAINTY": uncertainty}


class Predict(GeoSelectAlgorithm):
    id_name = "predict"
    title = "Predict"
    slow_imports = LEARNING
    keywords = "map,apply,uncertainty"
    help_paragraphs = (
        "Maps a stack of any size with a trained model. Bands are matched by name, in any order.",
        MAPS_HELP,
    )

    def declare(self) -> list[parameters.Parameter]:
        model = QgsProcessingParameterFile("MODEL", "Model", fileFilter=parameters.MODEL_FILTER)
        return [parameters.stack(), parameters.described(model, "From 'Train model'."), *parameters.maps()]

    def execute(self, run: Run) -> dict[str, Any]:
        from ..workflows.predict import predict

        prospectivity, uncertainty = run.output_raster("PROSPECTIVITY"), run.output_raster("UNCERTAINTY")
        predict(run.raster("STACK"), run.input_file("MODEL"), prospectivity, uncertainty, run.progress)
        return styled_maps(run, prospectivity, uncertainty)
