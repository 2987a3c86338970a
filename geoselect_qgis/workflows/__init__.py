"""The Python API: each algorithm as a plain function from files to files. It needs GDAL, but not QGIS.

A function hides the module of its own name, such as `predict`. Reach that with `from ... import`.
"""

from ..engine import CancelledError, InputError, Progress
from ..engine.execution.workers import Cluster
from ..engine.inversion.controls import Control
from ..engine.inversion.dcip import ElectricalSettings
from ..engine.inversion.meshes import Meshing
from ..engine.inversion.potential_fields import GravitySettings, MagneticSettings
from ..engine.inversion.surveys import ErrorModel
from ..engine.maps.selection.findings import Selection
from ..engine.search.strategies.adaptive import Adaptive
from ..engine.search.strategies.bandit import Bandit
from ..engine.search.strategies.exhaustive import Exhaustive
from ..engine.search.strategies.genetic import Genetic
from ..engine.search.strategy import Strategy
from ..engine.volumes.estimation.procedure import SpectralSettings
from ..engine.volumes.spectral.wavelets import Wavelets
from ..files.rasters.raster import RasterSource
from ..files.tables.features import Features
from ..report.provenance import Provenance
from .anomaly_inversion import invert_gravity, invert_magnetics
from .assemble import assemble_stack
from .dc_inversion import invert_dc_ip
from .distance import distance_to_features
from .drillholes import Desurveying, desurvey_drillholes
from .evaluate import evaluate_map
from .fuzzy import fuzzy_overlay
from .geology import rasterize_geology
from .inspection import inspect_evidence
from .inversion import Setting
from .kriging import KrigingSettings, krige_samples
from .label import label_occurrences
from .potential_field import filter_potential_field
from .predict import predict
from .predicted import predicted_points
from .prospectivity import map_prospectivity
from .samples import Gridding, grid_samples
from .search import search
from .sections import slice_volume
from .settings import Assembly, Labelling, Searching, Training
from .shells import extract_shells
from .spectral_features import spectral_features, spectral_layers
from .spectral_search import predict_volume, search_spectral
from .structures import structure_layers
from .study_area import define_study_area
from .targets import Targeting, extract_targets
from .train import train_model
from .volumes import export_volume, import_volume
from .weights_of_evidence import weights_of_evidence
