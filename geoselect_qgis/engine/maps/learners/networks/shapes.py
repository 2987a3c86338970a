"""The networks' sizes. A model file is checked against these, so this module needs no torch."""

Ring = tuple[tuple[int, int], ...]
Shapes = dict[str, tuple[int, ...]]

CHANNELS = 4
HIDDEN = 16
MAPS = 64  # in each of the paper's convolutions
DENSE = 16


def _ring(*offsets: tuple[int, int]) -> Ring:
    """The offsets with all their turns and mirror images."""
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return tuple(sorted({(i * a, j * b) for y, x in offsets for a, b in ((y, x), (x, y)) for i, j in signs}))


# The centres of the 3 × 3 blocks that make up each ring. The cell's own level comes before them all.
LEVEL_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((5, 0), (4, 3)), _ring((7, 0), (6, 3), (5, 5)))
TEXTURE_RINGS = (_ring((0, 0)), _ring((3, 0), (2, 2)), _ring((6, 0), (5, 3)))
FEATURES = 1 + len(LEVEL_RINGS) + len(TEXTURE_RINGS)


def ring_shapes(layers: int) -> Shapes:
    return {
        "mix": (layers, CHANNELS),
        "texture": (CHANNELS, 3, 3),
        "texture_bias": (CHANNELS,),
        "hidden": (HIDDEN, FEATURES * CHANNELS),
        "hidden_bias": (HIDDEN, 1),
        "output": (1, HIDDEN),
        "output_bias": (1, 1),
    }


def paper_shapes(layers: int) -> Shapes:
    kernels = {
        "first": (MAPS, layers, 3, 3),
        "second": (MAPS, MAPS, 3, 3),
        "third": (MAPS, MAPS, 3, 3),
        "dense": (DENSE, MAPS, 3, 3),  # all that is left of the patch
        "output": (1, DENSE, 1, 1),
    }
    return {**kernels, **{f"{name}_bias": shape[:1] for name, shape in kernels.items()}}
