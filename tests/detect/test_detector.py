import platform

import numpy as np
import pytest
import torch

from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.images import Brightness
from jointtrack.detect.integers import IntegerConvolution
from jointtrack.pipeline.model import BUNDLED, Model


@torch.no_grad()
def test_tiles_give_nearly_the_same_maps_as_the_whole_frame(scene):
    detector = Model.load(BUNDLED).detector.eval()
    image = Brightness(scene[0].frames).frame(0, (96, 96), torch.device("cpu")).tile(3, 3)[:250, :277]

    whole, tiled = detector.tiled(image), detector.tiled(image, tile_pixels=64**2)

    assert (whole[0].sigmoid() - tiled[0].sigmoid()).abs().max() < 0.05
    assert (whole[1] - tiled[1]).abs().max() < 0.05


@pytest.mark.parametrize("shape", [(45, 37), (11, 17, 19)])
@pytest.mark.parametrize(("network", "options"), [("unet", {}), ("multiresolution", {"depths": [2, 1]})])
@torch.no_grad()
def test_the_lean_copy_gives_the_same_output(network, options, shape):
    torch.manual_seed(0)
    detector = Detector(
        DetectorSettings(network, {"widths": [4, 6], **options}, len(shape), 4, 4, 0.4, 0.25, 0.4)
    )
    images = torch.randn(2, 1, *shape)
    detector(3 * images + 1)  # gives batch normalisation something to do

    assert np.allclose(detector.lean(exact=True)(images), detector.eval()(images), atol=1e-5)


@pytest.mark.parametrize("shape", [(45, 37), (21, 37, 19)])
@torch.no_grad()
def test_tiles_are_exact_if_the_halo_covers_what_the_network_sees(shape):
    torch.manual_seed(0)
    detector = Detector(DetectorSettings("unet", {"widths": [4]}, len(shape), 4, 4, 0.4, 0.25, 0.4)).eval()
    image = torch.randn(shape)

    assert np.allclose(detector.tiled(image, tile_pixels=50), detector.tiled(image), atol=1e-5)


@pytest.mark.parametrize("shape", [(45, 37), (11, 17, 19)])
@pytest.mark.parametrize("blank", [False, True])
@torch.no_grad()
def test_integer_convolutions_give_nearly_the_same_output(shape, blank):
    torch.manual_seed(0)
    detector = Detector(DetectorSettings("unet", {"widths": [16, 24]}, len(shape), 4, 4, 0.4, 0.25, 0.4))
    images = torch.randn(1, 1, *shape)
    for _ in range(20):
        detector(images)
    exact = detector.eval()(images)
    error = detector.lean()(images * (not blank)) - detector(images * (not blank))

    rounds = any(isinstance(layer, IntegerConvolution) for layer in detector.lean().modules())
    assert rounds or platform.machine() != "x86_64"
    assert error.square().mean().sqrt() < 0.05 * exact.std()


@torch.no_grad()
def test_integers_move_the_bundled_foreground_by_little(scene):
    detector = Model.load(BUNDLED).detector.eval()
    image = Brightness(scene[0].frames).frame(0, (96, 96), torch.device("cpu"))

    exact, rounded = (version.tiled(image)[0].sigmoid() for version in (detector, detector.lean()))

    assert (exact - rounded).abs().max() < 0.06
