"""The Processing provider."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from . import __version__
from .algorithms.assemble_stack import AssembleStack
from .algorithms.base import ICON
from .algorithms.check_environment import CheckEnvironment
from .algorithms.define_study_area import DefineStudyArea
from .algorithms.desurvey_drillholes import DesurveyDrillholes
from .algorithms.distance_to_features import DistanceToFeatures
from .algorithms.evaluate_map import EvaluateMap
from .algorithms.export_volume import ExportVolume
from .algorithms.extract_targets import ExtractTargets
from .algorithms.grid_samples import GridSamples
from .algorithms.import_volume import ImportVolume
from .algorithms.invert_dc_ip import InvertDcIp
from .algorithms.invert_magnetics import InvertMagnetics
from .algorithms.label_occurrences import LabelOccurrences
from .algorithms.map_prospectivity import MapProspectivity
from .algorithms.predict import Predict
from .algorithms.predict_volume import PredictVolume
from .algorithms.rasterize_geology import RasterizeGeology
from .algorithms.search_adaptive import SearchAdaptive
from .algorithms.search_bandit import SearchBandit
from .algorithms.search_exhaustive import SearchExhaustive
from .algorithms.search_genetic import SearchGenetic
from .algorithms.search_spectral import SearchSpectral
from .algorithms.setup_environment import SetupEnvironment
from .algorithms.spectral_features import SpectralFeatures
from .algorithms.spectral_layers import SpectralLayers
from .algorithms.train_model import TrainModel

ALGORITHMS = (
    MapProspectivity,
    EvaluateMap,
    ExtractTargets,
    DefineStudyArea,
    DistanceToFeatures,
    RasterizeGeology,
    GridSamples,
    AssembleStack,
    LabelOccurrences,
    SearchAdaptive,
    SearchGenetic,
    SearchExhaustive,
    SearchBandit,
    TrainModel,
    Predict,
    ImportVolume,
    ExportVolume,
    DesurveyDrillholes,
    SpectralFeatures,
    SearchSpectral,
    PredictVolume,
    SpectralLayers,
    InvertMagnetics,
    InvertDcIp,
    CheckEnvironment,
    SetupEnvironment,
)


class GeoSelectProvider(QgsProcessingProvider):
    def id(self) -> str:
        return "geoselect"

    def name(self) -> str:
        return "GeoSelect"

    def icon(self) -> QIcon:
        return QIcon(str(ICON))

    def versionInfo(self) -> str:
        return __version__

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
