"""What the algorithms for spectral features share."""

from ..common import Parameter, Run, parameters, workflows

FEATURES_FILTER = "GeoSelect features (*.gsfeatures)"
FAMILIES = {
    "gaussian": "Gaussian, in many directions",
    "haar": "Stationary, Haar",
    "db2": "Stationary, Daubechies 2",
    "sym4": "Stationary, Symlet 4",
}


def wavelet_parameters(components_help: str) -> list[Parameter]:
    return [
        parameters.choice("WAVELET", "Wavelet", FAMILIES, "A stationary transform has three directions."),
        parameters.whole_number("SCALES", "Scales", 3, 1, 6, "They double, from one cell."),
        parameters.whole_number("DIRECTIONS", "Directions", 72, 1, 360, "Around the compass, for the Gaussian."),
        parameters.whole_number("COMPONENTS", "Spectral features to keep", None, 1, 1000, components_help),
        parameters.seed(),
    ]


def wavelets(run: Run) -> "workflows.Wavelets":
    return workflows.Wavelets(run.choice("WAVELET", FAMILIES), run.integer("SCALES"), run.integer("DIRECTIONS"))


def features_file() -> Parameter:
    return parameters.input_file("FEATURES", "Features", "From 'Spectral features'.", FEATURES_FILTER)
