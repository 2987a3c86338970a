"""Names for the layers that one step of a model hands to another. QGIS calls them all OUTPUT."""

from qgis.core import QgsMapLayer, QgsProcessingContext


def step_name(layer: QgsMapLayer, context: QgsProcessingContext) -> str:
    """The description of the step that made it, or else that step's id. Nothing for any other layer."""
    for step, result in context.modelResult().childResults().items():
        made = [name for name, value in result.outputs().items() if isinstance(value, str)]
        for output in made:
            if result.outputs()[output] in (layer.source(), layer.id()) and _is_unnamed(layer, output):
                name = _described(layer, output, context) or step.partition(":")[2] or step
                return name if output == "OUTPUT" else f"{name}_{output.lower()}"
    return ""


def _is_unnamed(layer: QgsMapLayer, output: str) -> bool:
    return layer.name().casefold() in (output.casefold(), "output") or layer.providerType() == "memory"


def _described(layer: QgsMapLayer, output: str, context: QgsProcessingContext) -> str:
    """A model has a variable for each output, named by its step. Of steps that are described alike, one has it."""
    variables = context.expressionContext()
    for name in variables.variableNames():
        if name.endswith(f"_{output}"):
            value = variables.variable(name)
            if isinstance(value, QgsMapLayer) and value.source() == layer.source():
                return name.removesuffix(f"_{output}")
    return ""
