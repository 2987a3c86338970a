"""Between GeoSelect's meshes and discretize's, whose cells run east, then north, then up."""

from typing import Any

import numpy as np

from .meshes import Mesh


def to_tensor_mesh(mesh: Mesh) -> Any:
    import discretize

    rising = mesh.x, mesh.y[::-1], mesh.z[::-1]
    return discretize.TensorMesh([np.diff(edges) for edges in rising], [edges[0] for edges in rising])


def from_tensor_mesh(tensor: Any) -> Mesh:
    # Sums of widths leave specks in the last digits.
    return Mesh(tensor.nodes_z[::-1].round(7), tensor.nodes_y[::-1].round(7), tensor.nodes_x.round(7))


def to_cell_order(values: np.ndarray) -> np.ndarray:
    return values[::-1, ::-1].ravel()


def from_cell_order(values: np.ndarray, mesh: Mesh) -> np.ndarray:
    return values.reshape(mesh.shape)[::-1, ::-1]
