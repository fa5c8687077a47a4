import pytest
import torch

from jointtrack import InputError
from jointtrack.detect.networks import networks


@pytest.mark.parametrize(("ndim", "size"), [(2, 7), (2, 4), (3, 3)])
def test_output_at_a_pixel_depends_on_exactly_its_window(ndim, size):
    torch.manual_seed(0)
    network = networks["window"](ndim, size=size, widths=[64] * 4).eval()
    image = torch.randn(1, 1, *[11] * ndim, requires_grad=True)

    output = network(image)
    output[(0, 0, *[5] * ndim)].backward()

    seen = image.grad[0, 0].nonzero()
    assert output.shape == (1, 2, *[11] * ndim)
    assert len(seen) == size**ndim and (seen.min(), seen.max()) == (5 - size // 2, 5 + (size - 1) // 2)


def test_empty_window_is_refused():
    with pytest.raises(InputError, match="size=0"):
        networks["window"](2, size=0, widths=[64])
