"""A fixed sparse matrix, applied as weighted sums of rows, which needs no BLAS."""

from typing import Any

import torch
from scipy import sparse
from torch.nn import functional

from ....arrays import Floats


class _RowSums:
    def __init__(self, matrix: Floats, device: torch.device) -> None:
        rows = sparse.csr_matrix(matrix)
        parts = (rows.indices, rows.indptr[:-1], rows.data)
        self._columns, self._starts, self._weights = (torch.tensor(part, device=device) for part in parts)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        rows = dense.detach().contiguous()
        return functional.embedding_bag(self._columns, rows, self._starts, mode="sum", per_sample_weights=self._weights)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: torch.Tensor, matrix: _RowSums, transposed: _RowSums) -> torch.Tensor:
        context.transposed = transposed
        return matrix(dense)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.transposed(gradients[0]), None, None


class SparseMatrix:
    def __init__(self, matrix: Floats, device: torch.device) -> None:
        self._ways = _RowSums(matrix, device), _RowSums(matrix.T, device)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        return _Product.apply(dense, *self._ways)
