from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, workflows
from . import anomalies
from . import shared as inversion

INDUCING = {
    "INCLINATION": "Inclination, in degrees, positive down",
    "DECLINATION": "Declination, in degrees east of grid north",
    "STRENGTH": "Inducing field, in nT",
}


class InvertMagnetics(GeoSelectAlgorithm):
    id_name = "invertmagnetics"
    title = "Invert magnetics"
    section = "inversion"
    keywords = "3d,susceptibility,tmi,ubc,cooperative"
    needs = ("psutil",)
    reads_tables = True
    help_paragraphs = (
        "Turns total-field anomalies into a volume of susceptibility, with depth weighting and no negative values. It "
        "takes a UBC observation file, points, or a grid with its flight height. Dense readings are thinned.",
        anomalies.GUIDE_HELP,
        *inversion.INVERSION_HELP,
    )

    def declare(self) -> list[Parameter]:
        inducing = [
            parameters.amount(name, title, "A UBC file gives its own.", lowest=-360, advanced=False)
            for name, title in INDUCING.items()
        ]
        model = inversion.model_parameters("", "susceptibility, in SI", "zero", "zero")
        return anomalies.declare("nT", inducing, model, "Susceptibility")

    def execute(self, run: Run) -> Results:
        inducing = {name.lower(): value for name in INDUCING if (value := run.optional_number(name)) is not None}
        return anomalies.execute(run, workflows.invert_magnetics, workflows.MagneticSettings, inducing=inducing)
