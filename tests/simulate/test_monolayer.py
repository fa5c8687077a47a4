import numpy as np
import pytest
from scipy import ndimage

from jointtrack import InputError
from jointtrack.simulate.cells import simulate


def test_layer_is_confluent_with_long_dark_cells_and_bright_lines():
    movie, truth = simulate("monolayer", shape=(160, 160), frames=2)
    image, mask = movie.frames[0], truth.gold[0]
    is_edge = ndimage.minimum_filter(mask, 3) != ndimage.maximum_filter(mask, 3)
    cells = ndimage.value_indices(mask, ignore_value=0).values()
    spreads = np.array([np.linalg.eigvalsh(np.cov(pixels)) for pixels in cells])

    assert (mask > 0).mean() > 0.98
    assert image[is_edge].mean() > image[~is_edge].mean() + 40
    assert np.median(np.sqrt(spreads[:, 1] / spreads[:, 0])) > 1.8


def test_cells_move_without_dividing_and_keep_their_labels():
    truth = simulate("monolayer", shape=(96, 96), frames=12)[1]
    masks, lineage = np.stack(list(truth.markers.values())), truth.lineage

    assert not lineage.is_division().any()
    assert (masks[1:] == masks[:-1]).mean() > 0.8 > (masks[-1] == masks[0]).mean()
    for frame, mask in enumerate(masks):
        assert set(np.unique(mask)) - {0} == set(lineage.label[lineage.frame == frame])


def test_impossible_layer_is_refused():
    with pytest.raises(InputError, match="diameter=1 cannot"):
        simulate("monolayer", diameter=1)
