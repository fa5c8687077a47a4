"""One layer of the bipartite graph given the other: a convolution, computed by FFT."""

from collections.abc import Sequence

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from jointtrack.shape.codes import increments


class Conditional:
    """The logits of a layer on a grid, as a function of the other layer's code:

        logit[i, a] = Σ_h table[a, other[i + h], h] − the same for a = 0,

    over the offsets h of the field for which i + h is on the grid. `mirrored` takes i − h instead.

    Convolution libraries are slow with few channels and wide kernels. Here the time does not grow with the
    field, and the table's spectrum is computed once for all sweeps. It is differentiable in the table.

    Args:
        table: Shape (values, other layer's values, *field). Index `size // 2` is offset 0.
    """

    def __init__(self, table: Tensor, grid: Sequence[int], mirrored: bool = False) -> None:
        field = table.shape[2:]
        self.axes = tuple(range(-len(field), 0))
        self.crop = (..., *map(slice, grid))
        # What wraps around lands in the padding. Odd lengths are slow.
        self.padded = [
            2 * next_fast_len((max(side + size // 2, size) + 1) // 2, real=True)
            for side, size in zip(grid, field, strict=True)
        ]
        room = [amount for n, size in zip(self.padded, field, strict=True) for amount in (n - size, 0)]
        kernel = functional.pad(increments(table[1:] - table[:1]), room[::-1])
        spectrum = self._transform(kernel.roll([-(size // 2) for size in field], self.axes))
        spectra = (spectrum if mirrored else spectrum.conj_physical()).transpose(0, 1).contiguous()
        self.spectra = spectra[1:]
        self.constant = self._convolve(table.new_ones(1, 1, *grid), spectra[:1])

    def __call__(self, code: Tensor, unary: Tensor) -> Tensor:
        """Logits of shape (batch, values, *grid), with `unary`, which broadcasts to that, added."""
        sums = self._convolve(code, self.spectra)
        logits = sums.new_empty(len(sums), sums.shape[1] + 1, *sums.shape[2:]).copy_(unary)
        logits[:, 1:].add_(sums).add_(self.constant)
        return logits

    def _transform(self, planes: Tensor) -> Tensor:
        return torch.fft.rfftn(planes, self.padded, self.axes)

    def _convolve(self, planes: Tensor, spectra: Tensor) -> Tensor:
        first, *others = self._transform(planes).split(1, dim=1)
        total = first * spectra[0]
        for plane, spectrum in zip(others, spectra[1:], strict=True):
            total.addcmul_(plane, spectrum)
        return torch.fft.irfftn(total, self.padded, self.axes)[self.crop]
