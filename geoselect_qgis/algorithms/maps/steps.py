"""The settings of each step, shared between its own algorithm and the one that runs them all."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterMatrix,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
)

from ..common.hosting import home
from ..common.parameters import (
    Parameter,
    amount,
    choice,
    described,
    fields,
    input_rasters,
    polygons,
    seed,
    text,
    whole_number,
)
from ..common.run import Run

if TYPE_CHECKING:
    from ...engine.execution.workers import Cluster
    from ...engine.maps.selection.findings import Selection
    from ...engine.search.strategy import Strategy
    from ...workflows.settings import Assembly, Labelling, Searching, Training

ANY_VECTOR = [Qgis.ProcessingSourceType.Vector]  # tables with columns of coordinates too
RECIPES = {"fast": "Fast", "paper": "The paper's (about 100 times slower)"}
TLS_FILES = {"TLS_CA": "TLS certificate authority", "TLS_CERT": "TLS certificate", "TLS_KEY": "TLS key"}
METRICS = {"auc": "AUC", "reward": "The paper's reward R"}


def inputs() -> Parameter:
    return input_rasters("INPUTS", "Evidence rasters", "Surveys of any CRS, extent and cell size, or one stack.")


def assembly_parameters(advanced: bool) -> list[Parameter]:
    raster, double = Qgis.ProcessingSourceType.Raster, Qgis.ProcessingNumberParameterType.Double
    headers = ["Layer name pattern", "Group"]
    return [
        described(
            QgsProcessingParameterMultipleLayers("CATEGORICAL", "Rasters of class codes", raster, optional=True),
            "Geology and other maps whose numbers name classes. Each class becomes a layer of ones and zeros.",
        ),
        described(
            QgsProcessingParameterMatrix("GROUPS", "Groups of layers", 1, False, headers, optional=True),
            "Layers that are chosen together, such as mag* in Magnetics. Otherwise each raster is a group.",
        ),
        described(
            QgsProcessingParameterRasterLayer("GRID", "Study area or grid to copy", optional=True),
            "By default, a grid that covers all the inputs.",
            advanced,
        ),
        described(
            QgsProcessingParameterCrs("CRS", "Output CRS", optional=True),
            "Also assigned to inputs that have none. By default, the first raster's.",
            advanced,
        ),
        described(
            QgsProcessingParameterNumber("CELL_SIZE", "Cell size, in the output CRS's units", double, None, True, 0),
            "By default, the finest input's.",
            advanced,
        ),
    ]


def assembly(run: Run) -> "Assembly":
    from ...workflows.settings import Assembly

    return Assembly(
        run.pairs("GROUPS"),
        run.rasters("CATEGORICAL"),
        run.optional_raster("GRID"),
        run.crs("CRS"),
        run.optional_number("CELL_SIZE") or None,
    )


def occurrences() -> Parameter:
    source = QgsProcessingParameterFeatureSource("OCCURRENCES", "Known deposits", ANY_VECTOR)
    return described(source, "Mines and showings of the kind that you want: any geometry, or a table with coordinates.")


def labelling_parameters(advanced: bool) -> list[Parameter]:
    barren = QgsProcessingParameterFeatureSource("BARREN", "Barren holes", ANY_VECTOR, optional=True)
    return [
        polygons("TRAINING_AREA", "Training area", "Nothing outside it is labelled, and all is still predicted."),
        polygons(
            "VALIDATION_AREA",
            "Validation area",
            "Ground that is scored and never trained on. By default, every fold takes that part in turn.",
            advanced=advanced,
        ),
        fields("WEIGHT_FIELD", "Weight", "OCCURRENCES", "Lets a mine count for more than a showing.", False, advanced),
        described(barren, "Holes that found nothing. They are true negatives, and count for more.", advanced),
        text(
            "PATCH_SIZE",
            "Patch size (such as 8 km or 0.114°)",
            "The width of the ground that a network sees. A bare number is in the stack's map units. "
            "By default 16 cells, or more on a large grid.",
            advanced,
        ),
        text(
            "BUFFER",
            "Interim buffer (such as 10 km)",
            "Ground around the positive cells that is not trained on. A bare number is in metres. "
            "By default a quarter patch.",
            advanced,
        ),
    ]


def labelling(run: Run) -> "Labelling":
    from ...workflows.settings import Labelling

    return Labelling(
        run.text("PATCH_SIZE") or None,
        run.text("BUFFER") or None,
        run.optional_features("TRAINING_AREA"),
        run.optional_features("VALIDATION_AREA"),
        run.text("WEIGHT_FIELD"),
        run.optional_features("BARREN"),
    )


def training_parameters(advanced: bool) -> list[Parameter]:
    return [
        choice("RECIPE", "Recipe", RECIPES, "The network and the way that it is trained.", advanced),
        whole_number("MEMBERS", "Ensemble members", 5, 2, 50, "The map is their mean, the uncertainty their spread."),
        whole_number(
            "EPOCHS", "Epochs", None, 1, 1000, "Of 1,950 patches. By default 4, or 100 for the paper's recipe."
        ),
        seed(),
    ]


def training(run: Run) -> "Training":
    from ...workflows.settings import Training

    return Training(run.choice("RECIPE", RECIPES), run.integer("MEMBERS"), run.optional_integer("EPOCHS"))


def searching_parameters(advanced: bool) -> list[Parameter]:
    single = QgsProcessingParameterBoolean("SINGLE_LAYERS", "Choose single layers instead of groups", False)
    costs = QgsProcessingParameterMatrix("COSTS", "Survey costs", 1, False, ["Group", "Cost"], optional=True)
    names = "Groups or layers, separated by commas. Patterns such as mag* work."
    return [
        choice("METRIC", "Metric", METRICS, "What the search maximises. The holdout is always an AUC.", advanced),
        described(single, "Each layer then has its own network, so this takes longer.", advanced),
        described(
            costs, "In any one currency, for every group. The report gives the best set for each budget.", advanced
        ),
        text("FORCE_IN", "Always use", names, advanced),
        text("FORCE_OUT", "Never use", names, advanced),
        whole_number("MAX_FITS", "Budget in fits", None, 1, 10**7, "For the search. Fewer folds are then held out."),
        amount("MAX_MINUTES", "Budget in minutes", "For the search. One fold is held out, however long that takes."),
        journal_parameter(),
        *cluster_parameters(),
    ]


def journal_parameter() -> Parameter:
    folder = QgsProcessingParameterFile(
        "JOURNAL", "Journal folder", Qgis.ProcessingFileParameterBehavior.Folder, optional=True
    )
    return described(folder, "Lets a cancelled or killed search resume. By default, in your QGIS profile.", True)


def journal(run: Run) -> Path:
    return Path(run.input_file("JOURNAL") or home() / "journals")


def searching(run: Run, strategy: "Strategy | None" = None) -> "Searching":
    from ...files.tables.features import Features
    from ...workflows.settings import Searching

    rows = run.pairs("COSTS")
    table = Features("COSTS", [], columns={"cost": [cost for _, cost in rows]}, row_numbers=range(1, len(rows) + 1))
    return Searching(
        strategy or Searching.strategy,
        run.choice("METRIC", METRICS),
        run.flag("SINGLE_LAYERS"),
        run.names("FORCE_IN"),
        run.names("FORCE_OUT"),
        dict(zip([group for group, _ in rows], table.numbers("cost").values.tolist(), strict=True)),
        run.optional_integer("MAX_FITS"),
        run.optional_number("MAX_MINUTES") or None,
        journal(run),
        cluster(run),
    )


def cluster_parameters() -> list[Parameter]:
    files = [
        described(
            QgsProcessingParameterFile(name, title, optional=True, fileFilter="All files (*)"),
            "For a tls:// address.",
            True,
        )
        for name, title in TLS_FILES.items()
    ]
    return [text("SCHEDULER", "Dask scheduler", "Such as tcp://host:8786. The fits then run on its workers."), *files]


def cluster(run: Run) -> "Cluster | None":
    from ...engine.execution.workers import Cluster

    return Cluster(run.text("SCHEDULER"), *map(run.input_file, TLS_FILES)) if run.text("SCHEDULER") else None


def search_outputs() -> list[Parameter]:
    return [
        QgsProcessingOutputString("SELECTED_GROUPS", "Selected groups"),
        QgsProcessingOutputNumber("FITS", "Networks trained"),
        QgsProcessingOutputNumber("HOLDOUT_AUC", "AUC on unseen ground"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_ALL", "AUC on unseen ground, without selection"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_LOW", "Lower end of its 95 % interval"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_HIGH", "Upper end of its 95 % interval"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_NETWORK", "AUC of the networks alone, on all layers"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_FOREST", "AUC of a random forest, on all layers"),
        QgsProcessingOutputNumber("HOLDOUT_AUC_LOGISTIC", "AUC of a logistic model, on all layers"),
        QgsProcessingOutputString("VERDICT", "Selection against using everything"),
    ]


def search_values(selection: "Selection") -> dict[str, Any]:
    """Plain Python values, since a numpy scalar would reach the user as an empty string."""
    return {
        "SELECTED_GROUPS": ",".join(selection.groups),
        "FITS": int(selection.fits),
        "HOLDOUT_AUC": float(selection.holdout_auc),
        "HOLDOUT_AUC_LOW": float(selection.auc.low),
        "HOLDOUT_AUC_HIGH": float(selection.auc.high),
        **{
            f"HOLDOUT_AUC_{name.upper().removesuffix('S')}": float(rival.score.value)
            for name, rival in selection.rivals.items()
        },
        "VERDICT": selection.verdict,
    }
