from typing import Any

from qgis.core import QgsProcessingParameterFile

from ..common import parameters, styling
from ..common.base import LEARNING, GeoSelectAlgorithm
from ..common.run import Run

MAPS_HELP = (
    "Prospectivity is the ensemble's mean score, from 0 to 1. It ranks ground, and is not the chance of a deposit. "
    "Uncertainty is the standard deviation among the members. Applicability is 1 where the evidence is like the "
    "training ground's, and falls where it is not. Attribution has a band for each group: how far it raises the score."
)


STYLES = {
    "ATTRIBUTION": styling.attribution,
    "APPLICABILITY": styling.applicability,
    "UNCERTAINTY": styling.uncertainty,
    "PROSPECTIVITY": styling.prospectivity,
}


def styled_maps(run: Run, maps: dict[str, str]) -> dict[str, Any]:
    for name, path in maps.items():
        run.style(path, STYLES[name], on_top=name == "PROSPECTIVITY")
    return maps


class Predict(GeoSelectAlgorithm):
    id_name = "predict"
    title = "Predict"
    needs = LEARNING
    keywords = "map,apply,uncertainty"
    help_paragraphs = (
        "Maps a stack of any size with a trained model. Bands are matched by name, in any order.",
        MAPS_HELP,
    )

    def declare(self) -> list[parameters.Parameter]:
        model = QgsProcessingParameterFile("MODEL", "Model", fileFilter=parameters.MODEL_FILTER)
        return [parameters.stack(), parameters.described(model, "From 'Train model'."), *parameters.maps()]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.predict import predict

        maps = run.output_rasters(*STYLES)
        predict(
            run.raster("STACK"),
            run.input_file("MODEL"),
            maps["PROSPECTIVITY"],
            maps["UNCERTAINTY"],
            run.progress,
            applicability=maps.get("APPLICABILITY"),
            attribution=maps.get("ATTRIBUTION"),
        )
        return styled_maps(run, maps)
