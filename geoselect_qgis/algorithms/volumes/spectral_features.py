from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, workflows
from . import spectral


class SpectralFeatures(GeoSelectAlgorithm):
    id_name = "spectralfeatures"
    title = "Spectral features"
    section = "volumes"
    keywords = "3d,wavelet,ica,cwt,edges"
    needs = ("sklearn",)
    help_paragraphs = (
        "Turns volumes of physical properties into candidate features for 'Search spectral features'. It separates "
        "the properties by independent component analysis, takes each level's wavelet response at several scales and "
        "in many directions, and reduces those by a second analysis.",
        "Volumes on different meshes are brought onto the finest, over the ground that they share. Air and the edge of "
        "the volume make no features of their own.",
    )

    def declare(self) -> list[Parameter]:
        sensitivity = "From the inversions. Cells that any of them barely saw are left out."
        return [
            parameters.input_rasters("INPUTS", "Volumes", "Such as susceptibility, resistivity and chargeability."),
            parameters.input_rasters("SENSITIVITY", "Sensitivity volumes", sensitivity, optional=True),
            parameters.amount("MIN_SENSITIVITY", "Least sensitivity to keep", "By default 0.01 of the greatest."),
            parameters.text("NAMES", "Names of the properties", "With commas between. By default the layers' own."),
            *spectral.wavelet_parameters("By default 35 % of the raw features, as in the paper."),
            parameters.file_output("OUTPUT", "Features", spectral.FEATURES_FILTER),
        ]

    def execute(self, run: Run) -> Results:
        from ...drillholes.spectral.extract_features import LEAST_SENSITIVITY

        output = run.output_file("OUTPUT")
        least = run.optional_number("MIN_SENSITIVITY")
        workflows.spectral_features(
            run.rasters("INPUTS"),
            output,
            spectral.wavelets(run),
            names=run.names("NAMES"),
            components=run.optional_integer("COMPONENTS"),
            sensitivities=run.rasters("SENSITIVITY"),
            least_sensitivity=LEAST_SENSITIVITY if least is None else least,
            seed=run.integer("SEED"),
            progress=run.progress,
        )
        return {"OUTPUT": output}
