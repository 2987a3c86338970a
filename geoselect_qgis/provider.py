"""The Processing provider."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from . import __version__
from .algorithms.common.base import ICON
from .algorithms.decisions.evaluate_map import EvaluateMap
from .algorithms.decisions.extract_targets import ExtractTargets
from .algorithms.evidence.define_study_area import DefineStudyArea
from .algorithms.evidence.distance_to_features import DistanceToFeatures
from .algorithms.evidence.grid_samples import GridSamples
from .algorithms.evidence.rasterize_geology import RasterizeGeology
from .algorithms.evidence.spectral_layers import SpectralLayers
from .algorithms.inversion.invert_dc_ip import InvertDcIp
from .algorithms.inversion.invert_magnetics import InvertMagnetics
from .algorithms.maps.assemble_stack import AssembleStack
from .algorithms.maps.label_occurrences import LabelOccurrences
from .algorithms.maps.map_prospectivity import MapProspectivity
from .algorithms.maps.predict import Predict
from .algorithms.maps.search_adaptive import SearchAdaptive
from .algorithms.maps.search_bandit import SearchBandit
from .algorithms.maps.search_exhaustive import SearchExhaustive
from .algorithms.maps.search_genetic import SearchGenetic
from .algorithms.maps.train_model import TrainModel
from .algorithms.setup.check_environment import CheckEnvironment
from .algorithms.setup.setup_environment import SetupEnvironment
from .algorithms.volumes.desurvey_drillholes import DesurveyDrillholes
from .algorithms.volumes.export_volume import ExportVolume
from .algorithms.volumes.import_volume import ImportVolume
from .algorithms.volumes.predict_volume import PredictVolume
from .algorithms.volumes.search_spectral import SearchSpectral
from .algorithms.volumes.spectral_features import SpectralFeatures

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
