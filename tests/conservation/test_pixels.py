import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from jointtrack.conservation.detections import FEATURES, measure
from jointtrack.detect.components import components, depth, dilated
from jointtrack.detect.filters import eigenvalues, responses, slabs
from jointtrack.detect.forest import Forest

SPACINGS = [(1.0, 1.0), (2.0, 1.0, 1.0)]


def noise(shape, sigma=0):
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), sigma).astype(np.float32)


def test_the_arrays_vote_as_scikit_learn_does():
    features = noise((5, 700))
    classes = 2 * (features[0] > features[1]) + (features[2] > 1) * (features[0] > features[1])  # never 1
    theirs = RandomForestClassifier(7, max_depth=5, random_state=3).fit(features.T[:400], classes[:400])

    ours = Forest(5, 4, trees=7, depth=5).fit(features[:, :400], classes[:400], seed=3)

    votes = ours(torch.from_numpy(features)).numpy()
    assert np.allclose(votes[[0, 2, 3]].T, theirs.predict_proba(features.T), atol=1e-6) and not votes[1].any()


def test_a_forest_that_asks_for_a_missing_feature_is_refused():
    arrays = Forest(3, 2, 1, 2).state_dict()
    arrays["asked"][0, 1] = 3

    with pytest.raises(ValueError, match="not a forest"):
        Forest(3, 2, 1, 2).load_state_dict(arrays)


@pytest.mark.parametrize("ndim", [2, 3])
def test_eigenvalues_agree_with_lapack(ndim):
    matrices = noise((200, ndim, ndim))
    matrices = matrices + matrices.swapaxes(1, 2)
    matrices[0], matrices[1] = 0, np.eye(ndim)

    found = eigenvalues(
        [torch.tensor(matrices[:, i, j]) for i, j in zip(*np.triu_indices(ndim), strict=True)]
    )

    assert np.allclose(np.stack(found[::-1], axis=1), np.linalg.eigvalsh(matrices), atol=2e-3)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_filters_agree_with_scipy(spacing):
    ndim, image = len(spacing), noise((40, 64, 64)[-len(spacing) :], 2)

    found = responses(torch.from_numpy(image), [2, 4], spacing).numpy()[3 + 2 * ndim :]

    def derivative(*axes, sigma=4):
        order, scaled = np.bincount(axes, minlength=ndim), np.divide(sigma, spacing)
        return ndimage.gaussian_filter(image, scaled, order, truncate=6) / np.prod(np.power(spacing, order))

    axes = range(ndim)
    hessian = np.array([[derivative(i, j) for i in axes] for j in axes]).T
    slopes = np.array([derivative(i, sigma=2) for i in axes])
    structure = ndimage.gaussian_filter(slopes * slopes[:, None], [0, 0, *np.divide(4, spacing)]).T
    expected = [
        ndimage.gaussian_filter(image, np.divide(4, spacing)),
        np.linalg.norm([derivative(i) for i in axes], axis=0),
        sum(derivative(i, i) for i in axes),
        *np.linalg.eigvalsh(hessian).T[::-1],
        *np.linalg.eigvalsh(structure).T[::-1],
    ]
    inside = (slice(14, -14),) * ndim
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm((ours - theirs)[inside]) < 0.2 * np.linalg.norm(theirs[inside])


def test_slabs_add_up_to_the_whole_frame():
    image = torch.from_numpy(noise((150, 30)))

    parts = [part for _, part in slabs(image, [0.8, 1.6, 3], (1, 1), pixels=900)]

    assert len(parts) == 5 and torch.allclose(torch.cat(parts, 1), responses(image, [0.8, 1.6, 3], (1, 1)))


@pytest.mark.parametrize("spacing", SPACINGS)
def test_depth_and_dilation_agree_with_the_distance_transform(spacing):
    labels, count = ndimage.label(noise((12, 40, 40)[-len(spacing) :], 2) > 0.04)
    apart = np.array([ndimage.distance_transform_edt(labels != k, spacing) for k in range(count + 1)])

    grown = dilated(labels, spacing, 3)

    assert count > 3 and np.allclose(3 * depth(labels > 0, spacing, 3), apart[0].clip(max=3), atol=0.01)
    assert np.array_equal(grown > 0, apart[1:].min(0) <= 3)
    assert np.allclose(np.take_along_axis(apart, grown[None], 0)[0][grown > 0], apart[1:].min(0)[grown > 0])


def test_components_are_thresholded_and_limited_in_size():
    foreground = np.array([[255, 0, 255, 255, 0, 150, 150, 0, 255, 255, 255]], np.uint8)

    assert components(foreground, (1, 11), 0.5, 2, 2).tolist() == [[0, 0, 1, 1, 0, 2, 2, 0, 0, 0, 0]]
    assert components(foreground, (1, 11), 0.9, 1, 9).tolist() == [[1, 0, 2, 2, 0, 0, 0, 0, 3, 3, 3]]


def test_masks_that_touch_are_about_as_deep_as_lone_ones():
    labels = np.zeros((40, 70), np.int32)
    labels[5:35, 5:14], labels[5:35, 30:39], labels[5:35, 39:48], labels[5:35, 48:57] = 1, 2, 3, 4

    pixels = 20 * measure(0, labels, None, (1, 1), 20).features[:, FEATURES.index("depth")]

    assert pixels == pytest.approx([5] * 4, abs=1.1)
