"""Runs in a QGIS from which the outside packages are hidden: before, and after naming a Python that has them."""

import sys

for hidden in ("torch", "sklearn", "pymoo", "pywt", "discretize", "simpeg", "geoh5py", "harmonica", "distributed"):
    sys.modules[hidden] = None  # importing it then fails, and looking for it finds nothing

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback  # noqa: E402

from geoselect_qgis import classFactory  # noqa: E402

stack, model, folder = sys.argv[1:]
application = QgsApplication([], False)
application.initQgis()
plugin = classFactory(None)
plugin.initProcessing()
provider = application.processingRegistry().providerById("geoselect")


def run(name, **parameters):
    feedback = QgsProcessingFeedback()
    results, succeeded = provider.algorithm(name).run(parameters, QgsProcessingContext(), feedback)
    return results if succeeded else feedback.textLog().strip().splitlines()[-1]


given = {"STACK": stack, "MODEL": model, "PROSPECTIVITY": f"{folder}/p.tif", "UNCERTAINTY": f"{folder}/u.tif"}
print(len(provider.algorithms()), run("checkenvironment")["MISSING"], run("predict", **given), sep="\n")
print(run("setupenvironment", PYTHON=sys.executable)["READY"] and "PROSPECTIVITY" in run("predict", **given))
plugin.unload()
