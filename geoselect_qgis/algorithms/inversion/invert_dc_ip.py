from qgis.core import QgsProcessingOutputNumber, QgsProcessingUtils

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows
from . import shared as inversion


class InvertDcIp(GeoSelectAlgorithm):
    id_name = "invertdcip"
    title = "Invert DC and IP"
    section = "inversion"
    keywords = "3d,resistivity,chargeability,induced polarization,simpeg,ubc"
    needs = ("simpeg", "psutil")
    help_paragraphs = (
        "Turns DC readings into a volume of resistivity in ohm-metres, and IP readings into one of chargeability in "
        "their own units. The files are in UBC's 3D layouts, with any mix of poles and dipoles.",
        inversion.INVERSION_HELP,
    )

    def declare(self) -> list[Parameter]:
        return [
            parameters.input_file("DC", "DC readings", "A UBC file of volts per ampere."),
            parameters.input_file("IP", "IP readings", "A UBC file from the same electrodes.", optional=True),
            *inversion.setting_parameters(),
            *inversion.error_parameters("", "a DC reading", 5),
            *inversion.error_parameters("IP_", "an IP reading", 5),
            inversion.iterations(20),
            parameters.raster_output("Resistivity", "RESISTIVITY"),
            parameters.raster_output("Chargeability", "CHARGEABILITY", optional=True, by_default=True),
            *inversion.outputs(),
            QgsProcessingOutputNumber("IP_MISFIT", "Chi-squared for each IP reading"),
        ]

    def execute(self, run: Run) -> Results:
        ip = run.optional_file("IP")
        files = run.output_files("REPORT")
        volumes = run.output_rasters("SENSITIVITY", "RESISTIVITY", *["CHARGEABILITY"] * bool(ip))
        if ip and "CHARGEABILITY" not in volumes:
            volumes["CHARGEABILITY"] = QgsProcessingUtils.generateTempFilename("CHARGEABILITY.tif", run.context)
        errors = inversion.errors(run), inversion.errors(run, "IP_")
        results = workflows.invert_dc_ip(
            run.input_file("DC"),
            volumes["RESISTIVITY"],
            inversion.setting(run),
            workflows.ElectricalSettings(inversion.meshing(run), *errors, run.integer("MAX_ITERATIONS")),
            ip=ip,
            chargeability=volumes.get("CHARGEABILITY"),
            sensitivity=volumes.get("SENSITIVITY"),
            report=files.get("REPORT"),
            provenance=run.provenance(),
            progress=run.progress,
        )
        for name, path in volumes.items():
            run.style(path, styling.volume, on_top=name != "SENSITIVITY")
        values = dict(zip(("MISFIT", "IP_MISFIT"), (result.misfit for result in results), strict=False))
        reached = all(result.reached for result in results)
        return {**volumes, **files, **values, "TARGET_REACHED": reached, "MEMORY_GB": results[0].memory / 1e9}
