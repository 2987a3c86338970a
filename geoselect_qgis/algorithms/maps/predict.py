from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows

MAPS_HELP = (
    "Prospectivity is the ensemble's mean score, from 0 to 1. It ranks ground, and is not the chance of a deposit. "
    "Uncertainty is the standard deviation among the members. Applicability is 1 where the evidence is like the "
    "training ground's, and falls where it is not. Attribution has a band for each group: how far it raises the score."
)
STYLES = {
    "ATTRIBUTION": styling.attribution,
    "APPLICABILITY": styling.applicability,
    "UNCERTAINTY": styling.uncertainty,
    "PROSPECTIVITY": styling.prospectivity,
}


def styled_maps(run: Run, maps: dict[str, str]) -> Results:
    for name, path in maps.items():
        run.style(path, STYLES[name], on_top=name == "PROSPECTIVITY")
    return maps


class Predict(GeoSelectAlgorithm):
    id_name = "predict"
    title = "Predict"
    keywords = "map,apply,uncertainty"
    help_paragraphs = (
        "Maps a stack of any size with a trained model. Bands are matched by name, in any order.",
        MAPS_HELP,
    )

    def declare(self) -> list[Parameter]:
        model = parameters.input_file("MODEL", "Model", "From 'Train model'.", parameters.MODEL_FILTER)
        return [parameters.stack(), model, *parameters.maps()]

    def wants(self, run: Run) -> tuple[str, ...]:
        from ...files.formats.model import read_model

        return ("torch",) if read_model(run.input_file("MODEL")).needs_torch else ()

    def execute(self, run: Run) -> Results:
        maps = run.output_rasters(*STYLES)
        workflows.predict(
            run.raster("STACK"),
            run.input_file("MODEL"),
            maps["PROSPECTIVITY"],
            maps["UNCERTAINTY"],
            run.progress,
            applicability=maps.get("APPLICABILITY"),
            attribution=maps.get("ATTRIBUTION"),
        )
        return styled_maps(run, maps)
