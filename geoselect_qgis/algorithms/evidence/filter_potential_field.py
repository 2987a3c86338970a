"""The dialog 'Filter magnetics or gravity'."""

from qgis.core import QgsProcessingParameterBoolean, QgsProcessingParameterEnum

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows

FILTERS = {
    "RTP": "Reduction to the pole",
    "1VD": "Vertical derivative",
    "HG": "Horizontal gradient",
    "tilt": "Tilt",
    "AS": "Analytic signal",
    "UC": "Upward continuation",
    "residual": "Residual of the upward continuation",
}


class FilterPotentialField(GeoSelectAlgorithm):
    id_name = "filterpotentialfield"
    title = "Filter magnetics or gravity"
    section = "evidence"
    keywords = "rtp,1vd,tilt,analytic signal,derivative,upward continuation,fft,potential field"
    needs = ("harmonica",)
    help_paragraphs = (
        "Makes the usual filtered grids from a magnetic or gravity survey, as a layer for each.",
        "Gaps and ragged outlines are filled smoothly for the filtering, and stay gaps in the result. Grids in "
        "degrees, and total fields, need no preparing.",
        "Reduction to the pole needs the inclination and declination when the survey was flown, which its report "
        "gives. It takes all magnetization to be induced. Within 20° of the magnetic equator it is damped.",
    )

    def declare(self) -> list[Parameter]:
        filters = QgsProcessingParameterEnum("FILTERS", "Filters", list(FILTERS.values()), True, optional=True)
        at_pole = QgsProcessingParameterBoolean("AT_POLE", "Reduce to the pole before the other filters", False)
        reducing = "For reduction to the pole."
        return [
            parameters.input_raster("INPUT", "Magnetic or gravity grid", "Of any CRS."),
            parameters.described(filters, "By default all, and without an inclination all but the reduction."),
            parameters.amount("INCLINATION", "Inclination, in degrees down", reducing, lowest=-90, advanced=False),
            parameters.amount(
                "DECLINATION", "Declination, in degrees east of grid north", reducing, lowest=-360, advanced=False
            ),
            parameters.described(at_pole, "Anomalies then lie over their sources."),
            parameters.amount("HEIGHT", "Upward continuation, in metres", "By default, ten cells.", advanced=False),
            parameters.band("INPUT"),
            parameters.raster_output("Filtered grids"),
        ]

    def execute(self, run: Run) -> Results:
        output = run.output_raster("OUTPUT")
        chosen = self.parameterAsEnums(run.parameters, "FILTERS", run.context) if run.given("FILTERS") else []
        workflows.filter_potential_field(
            run.band_of("INPUT"),
            output,
            [list(FILTERS)[index] for index in chosen],
            inclination=run.optional_number("INCLINATION"),
            declination=run.optional_number("DECLINATION"),
            height=run.optional_number("HEIGHT") or None,
            at_pole=run.flag("AT_POLE"),
            progress=run.progress,
        )
        run.style(output, styling.first_layer)
        return {"OUTPUT": output}
