from ..common import Parameter, Results, Run
from .shared import SetupAlgorithm, checked, environment_outputs


class CheckEnvironment(SetupAlgorithm):
    id_name = "checkenvironment"
    title = "Check environment"
    keywords = "install,versions,gpu,cuda,torch,diagnose"
    help_paragraphs = (
        "Reports the versions that GeoSelect would use, which Python its engine runs in, whether training would use a "
        "GPU, and which packages are missing. The log ends with a block of text to paste into a bug report.",
        "It changes nothing. 'Set up environment' installs what is missing.",
    )

    def declare(self) -> list[Parameter]:
        return environment_outputs()

    def execute(self, run: Run) -> Results:
        results = checked(run)
        run.feedback.pushConsoleInfo(results["DIAGNOSIS"])
        return results
