from typing import Any

from qgis.core import QgsProcessingParameterFolderDestination

from ..common import parameters, styling
from ..common.base import GeoSelectAlgorithm
from ..common.run import Run
from . import spectral
from .import_volume import VOLUME_HELP


class PredictVolume(GeoSelectAlgorithm):
    id_name = "predictvolume"
    title = "Predict volume"
    section = "volumes"
    keywords = "3d,grade,rock type,block model,uncertainty"
    needs = ("sklearn",)
    help_paragraphs = (
        "Predicts a grade or rock type in every cell of a volume, with a model from 'Search spectral features'.",
        "A grade's uncertainty is its expected error, as a standard deviation in the grade's units. A rock type's is "
        "the chance that the rock is of another type.",
        VOLUME_HELP,
    )

    def declare(self) -> list[parameters.Parameter]:
        title = "Folder for each rock type's probability"
        return [
            spectral.features_file(),
            parameters.input_file("MODEL", "Model", "From 'Search spectral features'.", parameters.MODEL_FILTER),
            parameters.raster_output("Prediction", "PREDICTION"),
            parameters.raster_output("Uncertainty", "UNCERTAINTY"),
            QgsProcessingParameterFolderDestination("PROBABILITIES", title, optional=True, createByDefault=False),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.spectral_search import predict_volume

        prediction, uncertainty = run.output_raster("PREDICTION"), run.output_raster("UNCERTAINTY")
        folder = run.output_files("PROBABILITIES")
        given = run.input_file("FEATURES"), run.input_file("MODEL")
        for path in predict_volume(*given, prediction, uncertainty, folder.get("PROBABILITIES"), run.progress):
            run.style(str(path), styling.volume)
        run.style(uncertainty, styling.uncertain_volume)
        run.style(prediction, styling.volume, on_top=True)
        return {"PREDICTION": prediction, "UNCERTAINTY": uncertainty, **folder}
