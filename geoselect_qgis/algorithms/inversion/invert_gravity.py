from ..common import GeoSelectAlgorithm, Parameter, Results, Run, workflows
from . import anomalies
from . import shared as inversion


class InvertGravity(GeoSelectAlgorithm):
    id_name = "invertgravity"
    title = "Invert gravity"
    section = "inversion"
    keywords = "3d,density,bouguer,ubc,cooperative"
    needs = ("psutil",)
    reads_tables = True
    help_paragraphs = (
        "Turns Bouguer anomalies into a volume of density contrast in g/cm³, with depth weighting. It takes a UBC "
        "observation file, points or a grid. Stations stand on the ground unless a height is given.",
        anomalies.GUIDE_HELP,
        *inversion.INVERSION_HELP,
    )

    def declare(self) -> list[Parameter]:
        model = inversion.model_parameters("", "density contrast, in g/cm³", "there is none", "zero")
        return anomalies.declare("mGal", [], model, "Density contrast")

    def execute(self, run: Run) -> Results:
        return anomalies.execute(run, workflows.invert_gravity, workflows.GravitySettings)
